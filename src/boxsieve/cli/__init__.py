"""The ``boxsieve`` command. Each subcommand is the ``run`` function of the module of its name."""

import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from cyclopts import App

from boxsieve.cli.tables import printable, tolerate_narrow_console
from boxsieve.errors import InputError, MissingExtraError
from boxsieve.output import protecting

# The summaries stand here so that --help needn't load any command.
COMMANDS = {
    "demo": "Compare the methods and tune a recipe on drawn pictures.",
    "inspect": "Show what a file of ground truth or candidates holds.",
    "apply": "Turn candidates into detections, by an NMS method or a recipe.",
    "eval": "Score detections against the ground truth: mAP and errors.",
    "tune": "Find the best recipe for a model or its candidates, with a report.",
    "synth": "Paste a few labelled examples into a labelled set.",
    "anchors": "Fit nine anchors to the truth's boxes.",
    "train": "Train a detector on labelled or pasted pictures.",
    "predict": "Run a detector on pictures, folders or video.",
    "ablate": "Compare box losses and suppression over several seeds.",
    "export": "Write a recipe as ONNX, alone or at the end of a model.",
}
FAILED, INTERNAL_ERROR, INTERRUPTED, PIPE_CLOSED = 1, 70, 130, 141
TRACEBACK_VARIABLE = "BOXSIEVE_TRACEBACK"
TUNER_MODULES = ("jinja2", "optuna", "plotly", "scipy", "sqlalchemy", "threadpoolctl")


def build_app(chosen: str | None = None) -> App:
    app = App(
        name="boxsieve",
        help="Turn a detector's raw candidates (its boxes before NMS) into the right final boxes.",
        result_action="return_value",
    )
    for position, (command, summary) in enumerate(COMMANDS.items()):
        help = None if command == chosen else summary  # its own page shows its whole docstring
        app.command(f"boxsieve.cli.{command}:run", name=command, sort_key=position, help=help)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input costs one line, not a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    tolerate_narrow_console()
    warnings.filterwarnings("ignore", module="PIL")  # its own pixel limit, and odd metadata
    try:
        with protecting(lambda note: print(f"note: {printable(note)}", file=sys.stderr)):
            build_app(next(iter(arguments), None))(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, MissingExtraError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory")
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in TUNER_MODULES:
            return _fail(
                f"this needs {error.name}, which the small install leaves out: "
                "run pip install . in the boxsieve checkout"
            )
        cause = traceback.format_exception_only(error)[0].splitlines()[0]
        return _fail(
            f"internal error, please report it ({cause}); "
            f"{TRACEBACK_VARIABLE}=1 shows where it happened",
            INTERNAL_ERROR,
        )
    return 0


def _fail(message: str, status: int = FAILED) -> int:
    if os.environ.get(TRACEBACK_VARIABLE, "0") not in ("", "0"):
        traceback.print_exc()
    print("boxsieve:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status
