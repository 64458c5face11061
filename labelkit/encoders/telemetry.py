"""Opt-out from the telemetry of ONNX Runtime and the Hugging Face client."""

import os
import sys


def disable_telemetry() -> None:
    """Disable telemetry. Call it before either library is imported: both read the environment only once."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
