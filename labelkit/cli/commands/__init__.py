"""The commands. Each imports its workflow lazily, so that `--help` loads no numerical library."""
