"""Importing boxsieve keeps its libraries from reporting. No real one is loaded here."""

import os
import subprocess
import sys

SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
}


def printed_by(program):
    unset = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    return subprocess.check_output([sys.executable, "-c", program], env=unset, text=True).split()


def test_the_switches_are_set_before_a_library_loads():
    program = f"""
import os, sys, boxsieve
assert not {{"onnxruntime", "huggingface_hub"}} & set(sys.modules)
print(*map(os.getenv, {list(SWITCHES)}))
"""
    assert printed_by(program) == list(SWITCHES.values())


def test_libraries_that_were_loaded_first_are_told():
    program = """
import sys
from types import SimpleNamespace
sys.modules["onnxruntime"] = SimpleNamespace(disable_telemetry_events=lambda: print("told"))
hub = sys.modules["huggingface_hub.constants"] = SimpleNamespace(HF_HUB_DISABLE_TELEMETRY=False)
import boxsieve
print(hub.HF_HUB_DISABLE_TELEMETRY)
"""
    assert printed_by(program) == ["told", "True"]
