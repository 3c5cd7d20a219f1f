"""The ``boxsieve`` command. Each subcommand is the ``run`` function of the module of its name."""

import sys
from collections.abc import Sequence

from cyclopts import App

from boxsieve.errors import MissingExtraError

COMMANDS = (
    "demo",
    "inspect",
    "apply",
    "eval",
    "tune",
    "synth",
    "anchors",
    "train",
    "predict",
    "ablate",
    "export",
)
INTERRUPTED = 130


def build_app() -> App:
    app = App(
        name="boxsieve",
        help="Turn a detector's raw candidate boxes into the right final boxes.",
        result_action="return_value",
    )
    for position, command in enumerate(COMMANDS):
        app.command(f"boxsieve.cli.{command}:run", name=command, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input costs one line, not a traceback."""
    try:
        build_app()(arguments)
    except (ValueError, MissingExtraError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory")
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _fail(message: str) -> int:
    print(f"boxsieve: {message}", file=sys.stderr)
    return 1
