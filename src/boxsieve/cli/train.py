"""``boxsieve train``"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from boxsieve.cli.examples import (
    Bits,
    Device,
    Flag,
    Output,
    SettingsOptions,
    VariationOptions,
    read_data,
)
from boxsieve.cli.model_options import changed_options
from boxsieve.cli.progress import progress
from boxsieve.cli.reading import TruthReading, print_notes
from boxsieve.cli.tables import printable
from boxsieve.detector.training.settings import TRAINING_MODULES, Settings
from boxsieve.errors import InputError, require_extra
from boxsieve.synth.variation import ONLY_FOR_PASTING, Variation

if TYPE_CHECKING:
    from boxsieve.detector.training.loop import Run


def run(
    data: Path,
    /,
    *,
    output: Output,
    backgrounds: Path | None = None,
    val: Path | None = None,
    validations: int = 10,
    bits: Bits = None,
    device: Device = "auto",
    workers: int | None = None,
    overwrite: Flag = False,
    settings: SettingsOptions = Settings(),  # noqa: B008
    variation: VariationOptions = Variation(),  # noqa: B008
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Train a detector, on labelled pictures or on examples that are pasted as it goes.

    Run the same command again to resume an interrupted run.

    Parameters
    ----------
    data
        Labelled pictures in any format, or a set that synth wrote. With --backgrounds, also a
        folder of cut-outs.
    output
        The folder for the model, the curves and the state to resume from.
    backgrounds
        A folder of photographs. With it, DATA are examples to paste on them.
    val
        Labelled pictures that choose the model to keep. By default DATA's own validation split,
        or a tenth of its pictures. With only pasted pictures to score, the last model is kept.
    validations
        How many times to validate.
    device
        Where to train. auto takes a CUDA GPU if there is one.
    workers
        Processes that prepare pictures. By default up to 8 for a GPU, and few or none for a CPU.
    overwrite
        Start afresh, in place of the run that the output folder holds.
    """
    require_extra("train", *TRAINING_MODULES)
    from boxsieve.detector.model import MODEL_FILE
    from boxsieve.detector.training.plan import make_plan

    if validations < 1 or (workers or 0) < 0:
        raise InputError("--validations must be at least 1, and --workers 0 or more")
    idle = () if backgrounds else ONLY_FOR_PASTING
    given = [name for name in changed_options(variation) if name in idle]
    print_notes([f"--{name} has no effect without --backgrounds" for name in given])
    plan = make_plan(read_data(data, val, backgrounds, reading, bits), settings, variation)
    from boxsieve.detector.training.loop import Run  # torch takes seconds, so bad input goes first

    training = Run(plan, output, device=device, overwrite=overwrite)
    if training.accelerator.is_main_process:
        _introduce(training)
    follow(training, validations, workers)
    if training.accelerator.is_main_process:
        kept = training.progress.kept
        why = "the last" if training.progress.keeps_last else f"AP {100 * kept.ap:.1f}"
        print(f"Kept step {kept.step} ({why}) as {output / MODEL_FILE}")
    training.accelerator.end_training()


def follow(training: "Run", validations: int, workers: int | None) -> None:
    """Train to the end, under a progress bar and with a line for each validation."""
    from boxsieve.detector.runtime import keep_freed_memory

    keep_freed_memory()
    reports, steps = training.train(validations, workers), training.plan.steps
    if not training.accelerator.is_main_process:
        for _ in reports:
            pass
        return
    sys.stdout.flush()  # what was said so far would wait in a pipe for the first validation
    with progress("Training", steps - training.progress.step, logged=True) as advance:
        for report in reports:
            advance()
            if report:
                loss = report.box_loss + report.objectness_loss + report.class_loss
                minutes, seconds = divmod(round(report.seconds), 60)
                print(
                    f"step {report.step:>{len(str(steps))}}/{steps}  {minutes:3}:{seconds:02}  "
                    f"loss {loss:.3f}  AP {100 * report.ap:4.1f}  AP50 {100 * report.ap50:4.1f}",
                    flush=True,
                )


def _introduce(training: "Run") -> None:
    plan, accelerator = training.plan, training.accelerator
    weights = sum(parameter.numel() for parameter in training.learner.network.parameters())
    validation, tile = plan.data.validation, plan.composer.side
    processes = f", {accelerator.num_processes} processes" * (accelerator.num_processes > 1)
    print(f"Model       {plan.card.architecture}, {weights / 1e6:.1f} million weights")
    print(f"Device      {accelerator.device.type}{processes}")
    print(f"Classes     {printable(', '.join(plan.card.class_names))}")
    print(
        f"Training    {len(plan.data.truth.pictures):,} pictures"
        f"{', pasted' if plan.data.backgrounds else ''}, resized {plan.card.sizing}, "
        f"in tiles of {tile} × {tile}"
    )
    if plan.card.bits:
        print(f"Depth       {plan.card.bits} bits; give --bits if the camera fills more")
    shown = "fresh tiles" if validation is None else f"{len(validation.pictures):,} pictures"
    caveat = " of the same examples, which flatters; --val takes others" * plan.data.flatters
    print(f"Validation  {shown}{caveat}")
    if training.progress.step:
        print(f"Resuming after step {training.progress.step}")
