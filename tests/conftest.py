import re
import tomllib
from dataclasses import astuple, is_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import boxsieve
from boxsieve.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"

TORCH_FOLDERS = ("detector", "gpu", "interop", "losses", "synth")


def optional_modules():
    """What only the extras and the full test group install."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    lists = [*settings["project"]["optional-dependencies"].values()]
    lists += [settings["dependency-groups"][name] for name in ("test", "peers")]
    names = {re.match(r"[\w-]+", each)[0] for some in lists for each in some if type(each) is str}
    return {name.replace("-", "_") for name in names - {"boxsieve"}} | {"cv2", "triton"}


HEAVY_MODULE = re.compile(
    rf"No module named '({'|'.join(optional_modules())})'|this needs the '\w+' extra"
)


def pytest_addoption(parser):
    parser.addoption(
        "--base", action="store_true", help="skip tests whose extra or large peer isn't installed"
    )


def pytest_ignore_collect(collection_path, config):
    needs_torch = collection_path in [Path(__file__).parent / name for name in TORCH_FOLDERS]
    return (needs_torch and config.getoption("--base")) or None


def skip_if_heavy(report, node):
    if report.failed and node.config.getoption("--base"):
        errors = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
        if missing := HEAVY_MODULE.search("\n".join(errors)):
            report.outcome, report.longrepr = "skipped", (str(node.path), 0, missing[0])
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skip_if_heavy((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skip_if_heavy((yield), item)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets, which can't be redistributed with the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def cuda():
    """The GPU. Tests that need one are named so that `-k gpu` finds them."""
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda:0")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process and gives its exit status and output."""

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def on_each_build():
    """Runs a call with every instruction set that the processor has: all give equal bits."""
    chosen = boxsieve.get_instruction_set()

    def run(function, *arguments, **options):
        results = []
        try:
            for name in boxsieve.instruction_sets():
                boxsieve.set_instruction_set(name)
                results.append(function(*arguments, **options))
        finally:
            boxsieve.set_instruction_set(chosen)
        plain = [astuple(each) if is_dataclass(each) else each for each in results]
        for other in plain[1:]:
            np.testing.assert_equal(other, plain[0])
        return results[0]

    return run
