"""Audit, clean and train on labels from crowds, experts and LLM judges."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, which keeps `--help` instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
