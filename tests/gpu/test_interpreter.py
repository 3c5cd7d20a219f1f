"""Runs the GPU command, and with it the tests in kernels/, in Triton's interpreter."""

import os
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

COMMAND = Path(__file__).resolve().parents[2] / "benchmarks" / "gpu.py"
AT_HAND = ("torch", "torchvision", "triton", "numpy", "pytest")


def other_modules():
    """The top-level modules that neither those packages nor their own requirements bring."""
    allowed, waiting = {"boxsieve"}, list(AT_HAND)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in allowed:
            continue
        allowed.add(name)
        try:
            needs = [Requirement(line) for line in requires(name) or ()]
        except PackageNotFoundError:
            continue
        waiting += [each.name for each in needs if not each.marker or each.marker.evaluate()]
    return [
        module
        for module, owners in packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, owners))
        and module not in ("boxsieve", "tests")
    ]


def test_kernels_agree_with_the_core_with_no_other_package_at_hand(tmp_path):
    hidden = other_modules()
    assert {"cyclopts", "msgspec", "hypothesis"} <= set(hidden)
    hide = f"import sys\nfor name in {hidden!r}:\n    sys.modules.setdefault(name, None)\n"
    (tmp_path / "sitecustomize.py").write_text(hide)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, COMMAND, "--interpret"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 80
    assert done.stdout.count("| yes |") == 10
