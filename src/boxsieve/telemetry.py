"""Keeps the libraries that boxsieve runs from reporting to their makers."""

import os
import sys

# Each library reads its switch once, as it loads.
_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
}


def turn_off_telemetry() -> None:
    """For this process and its children. Libraries that are loaded already are told directly."""
    os.environ.update(_SWITCHES)
    if runtime := sys.modules.get("onnxruntime"):
        runtime.disable_telemetry_events()
    if hub := sys.modules.get("huggingface_hub.constants"):
        vars(hub)["HF_HUB_DISABLE_TELEMETRY"] = True
