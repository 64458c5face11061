"""Label Studio's exports and tasks."""
