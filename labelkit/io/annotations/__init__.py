"""From extracted votes to `Annotations`."""
