"""``boxsieve ablate``"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from boxsieve.cli.examples import (
    Bits,
    Device,
    Flag,
    Output,
    SettingsOptions,
    VariationOptions,
    checked_like,
    read_data,
    read_other_split,
)
from boxsieve.cli.reading import TruthReading
from boxsieve.cli.tables import print_table
from boxsieve.cli.train import follow
from boxsieve.detector.training.settings import TRAINING_MODULES, BoxLossName, Settings
from boxsieve.errors import InputError, require_extra
from boxsieve.synth.variation import Variation

RESULT_FILE = "ablation.json"
Losses = Annotated[tuple[BoxLossName, ...], Parameter(consume_multiple=True, negative=())]


def run(
    data: Path,
    /,
    *,
    test: Path,
    output: Output,
    backgrounds: Path | None = None,
    seeds: int = 3,
    losses: Losses = ("diou", "ciou", "ratio"),
    bits: Bits = None,
    device: Device = "auto",
    workers: int | None = None,
    overwrite: Flag = False,
    settings: SettingsOptions = Settings(),  # noqa: B008
    variation: VariationOptions = Variation(),  # noqa: B008
    reading: TruthReading = TruthReading(),  # noqa: B008
) -> None:
    """Compare box losses, and hard with anisotropic NMS, over several seeds.

    Each run's last model is scored, so nothing is chosen on the test pictures. Run the same
    command again to resume, or with more seeds to add them. Models get a silhouette only with
    --silhouette, as it would hide what the box losses do.

    Parameters
    ----------
    data
        What to train on, as for train.
    test
        Labelled pictures to score on.
    output
        The folder for the runs and for ablation.json.
    backgrounds
        A folder of photographs. With it, DATA are examples to paste on them.
    seeds
        How many runs of each loss, counting up from --seed.
    losses
        The box losses to compare.
    device
        Where to train. auto takes a CUDA GPU if there is one.
    workers
        Processes that prepare pictures.
    overwrite
        Start afresh, in place of the runs that the output folder holds.
    """
    require_extra("train", *TRAINING_MODULES)
    import msgspec

    from boxsieve.detector.ablation import LOW_SCORE, score_model, summarise
    from boxsieve.detector.model import load_trained
    from boxsieve.detector.training.loop import Run
    from boxsieve.detector.training.plan import make_plan
    from boxsieve.detector.training.state import STATE_FILE
    from boxsieve.output import adopt, check_free, check_output, whole_file
    from boxsieve.synth.layout import read_record

    if seeds < 1 or not losses:
        raise InputError("give at least one seed and one loss")
    if settings.box_loss:
        raise InputError("name the losses to compare with --losses, not --box-loss")
    check_output(output / RESULT_FILE, [data, test])
    if any(output.glob(f"*/{STATE_FILE}")):
        adopt([output / RESULT_FILE])
    check_free(output / RESULT_FILE)
    if (record := read_record(test if test.is_dir() else test.parent)) and record.scale != 1:
        raise InputError(f"{test}: synth has resized its targets; give photographs as --test")
    examples = read_data(data, None, backgrounds, reading, bits)
    truth = checked_like(read_other_split(test, "test", examples.truth, reading), examples.truth)
    settings = replace(settings, silhouette=bool(settings.silhouette))
    trials = []
    for seed in range(settings.seed, settings.seed + seeds):
        for loss in dict.fromkeys(losses):
            plan = make_plan(examples, replace(settings, box_loss=loss, seed=seed), variation)
            training = Run(plan, output / f"{loss}-{seed}", device=device, overwrite=overwrite)
            if training.accelerator.is_main_process:
                print(f"{loss} loss, seed {seed}", flush=True)
            follow(training, 1, workers)
            if training.accelerator.is_main_process:
                trials += score_model(load_trained(training.folder, device), truth, loss, seed)
    if training.accelerator.is_main_process:
        with whole_file(output / RESULT_FILE) as temporary:
            result = msgspec.json.encode({"version": 1, "trials": trials})
            temporary.write_bytes(msgspec.json.format(result))
        print(f"\nOn {test}: mean ± standard deviation; recall and false boxes above {LOW_SCORE}\n")
        print_table(*summarise(trials))
    training.accelerator.end_training()
