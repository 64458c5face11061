"""The default consensus method. `method` is the entry point; docs/methods.md summarizes the model."""
