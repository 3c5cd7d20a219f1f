"""What the commands that learn from labelled pictures have in common."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter, validators

from boxsieve.cli.progress import progress
from boxsieve.cli.reading import TruthReading, print_notes
from boxsieve.detector.training.settings import Settings
from boxsieve.errors import InputError
from boxsieve.synth.variation import Variation

if TYPE_CHECKING:
    from boxsieve.boxes.sets import Truth
    from boxsieve.detector.training.plan import Data

Device = Literal["auto", "cpu", "cuda"]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Flag = Annotated[bool, Parameter(negative=())]
Bits = Annotated[
    int | None,
    Parameter(
        help="How many bits of 16-bit pictures the camera fills, such as 12. By default, the "
        "fewest that hold all the training pictures.",
        validator=validators.Number(gte=1, lte=32),
    ),
]
SettingsOptions = Annotated[Settings, Parameter(name="*", group=Group("Training", sort_key=10))]
VariationOptions = Annotated[
    Variation, Parameter(name="*", group=Group("Varying the examples", sort_key=20), negative=())
]

_FEWEST_TO_HOLD_OUT = 30
_MOST_TO_VALIDATE = 1000
_SAME_TARGET = 0.4


def read_examples(path: Path, reading: TruthReading, *, cutouts: bool) -> "Truth":
    """Labelled pictures, a set that synth wrote, or if allowed a folder of cut-outs."""
    from boxsieve.pictures import list_pictures
    from boxsieve.synth.cutouts import is_cutout_folder, read_cutouts

    if is_cutout_folder(path) and (cutouts or list_pictures(path)):
        if not cutouts:
            raise InputError(
                f"{path}: no label files here. Give the labels, or add --backgrounds if each "
                "picture is a cut-out of one target"
            )
        truth = read_cutouts(path)
        print_notes([f"{path} has no label files, so each of its pictures is one whole target"])
        return truth
    return checked(read_training_split(path, reading))


def read_training_split(path: Path, reading: TruthReading) -> "Truth":
    from boxsieve.synth.layout import read_record

    if path.is_dir() and read_record(path):  # it holds its own pictures, and --images is for --val
        reading = replace(reading, images=None)
    return reading.truth(_index_file(path, "train"), default_split=_split(path, "train", reading))


def read_data(
    path: Path,
    val: Path | None,
    backgrounds: Path | None,
    reading: TruthReading,
    bits: int | None = None,
) -> "Data":
    """Read and check everything that a training run will open."""
    import numpy as np

    from boxsieve.detector.training.plan import Data
    from boxsieve.synth.checks import with_bits
    from boxsieve.synth.layout import read_record
    from boxsieve.synth.sources import list_backgrounds

    paths = list_backgrounds(backgrounds) if backgrounds else []
    truth = read_examples(path, reading, cutouts=backgrounds is not None)
    record = read_record(path if path.is_dir() else path.parent)
    truth = with_bits(truth, bits or (record.bits if record else None), paths)
    data = Data(truth=truth, backgrounds=backgrounds, record=record)
    if val is None and (record or (not backgrounds and _has_split(path, "val", reading))):
        val = path if path.is_dir() or not record else path.parent
    if val is not None:
        is_real = read_record(val if val.is_dir() else val.parent) is None
        validation = read_other_split(val, "val", truth, reading)
        if len(validation.pictures) > _MOST_TO_VALIDATE:
            positions = np.linspace(0, len(validation.pictures) - 1, _MOST_TO_VALIDATE).astype(int)
            validation = validation.select_pictures(positions)
        validation = checked_like(validation, truth)
        data = replace(data, validation=validation, validation_is_real=is_real)
    elif not backgrounds and len(truth.pictures) >= _FEWEST_TO_HOLD_OUT:
        order = np.random.default_rng(0).permutation(len(truth.pictures))
        held, rest = np.split(order, [min(len(order) // 10, _MOST_TO_VALIDATE)])
        validation, training = (truth.select_pictures(np.sort(part)) for part in (held, rest))
        if not validation.ignore.all() and set(training.labels) == set(truth.labels):
            data = replace(data, truth=training, validation=validation)
    check_all(paths, "Checking backgrounds")
    return data


def read_other_split(path: Path, split: str, training: "Truth", reading: TruthReading) -> "Truth":
    """Labelled pictures to score on, with the class ids of ``training``."""
    from boxsieve.detector.classes import with_classes_of

    # Its pictures may lie beside it, and not in the folder that --images names.
    options = replace(reading, images=None, split=None, truth_format=None)
    if not _has_split(path, split, options) and _has_split(path, "val", options):
        print_notes([f"{path} has no {split} split, so its validation split is scored"])
        split = "val"
    file, split_name = _index_file(path, split), _split(path, split, options)
    try:
        truth = options.truth(file, default_split=split_name)
        is_found = all(picture.path for picture in truth.pictures)
    except InputError:
        if reading.images is None:
            raise
        is_found = False
    if reading.images and not is_found:
        truth = replace(options, images=reading.images).truth(file, default_split=split_name)
        _refuse_namesakes(truth, training)
    return with_classes_of(training, truth)


def _refuse_namesakes(truth: "Truth", training: "Truth") -> None:
    """Training pictures with quite other boxes are another day's pictures of the same names."""
    import numpy as np

    from boxsieve.suppress import box_iou

    known = {
        each.path: training.boxes[training.rows(n)] for n, each in enumerate(training.pictures)
    }
    fits = [
        box_iou(known[each.path], truth.boxes[truth.rows(n)]).max(initial=0) > _SAME_TARGET
        for n, each in enumerate(truth.pictures)
        if each.path and len(known.get(each.path, ()))
    ]
    if fits and np.mean(fits) < 0.5:
        raise InputError(
            f"{truth.source.path}: in --images its file names are those of training pictures, "
            "whose boxes lie elsewhere; put this file in the folder of its own pictures"
        )


def checked(truth: "Truth") -> "Truth":
    from boxsieve.synth.checks import check_pictures

    with progress("Checking pictures", len(truth.pictures)) as advance:
        return check_pictures(truth, advance)


def checked_like(truth: "Truth", training: "Truth") -> "Truth":
    """Pictures to score on, which are read at the depth of the training pictures."""
    from boxsieve.synth.checks import with_bits

    return with_bits(checked(truth), training.pictures[0].bits)


def check_all(paths: list[Path], description: str) -> None:
    from boxsieve.synth.checks import check_files

    with progress(description, len(paths)) as advance:
        check_files(paths, advance)


def _index_file(path: Path, split: str) -> Path:
    from boxsieve.synth.layout import Layout, read_record

    record = read_record(path) if path.is_dir() else None
    if record is None:
        return path / "data.yaml" if (path / "data.yaml").is_file() else path
    file = Layout(path, record.format).index_file(split)
    if not file.exists():
        raise InputError(f"{path}: the set is unfinished; run its `boxsieve synth` command again")
    return file


def _split(path: Path, split: str, reading: TruthReading) -> str | None:
    """The split to ask for, where the labels have splits."""
    return split if _splits(_index_file(path, split), reading) else None


def _has_split(path: Path, split: str, reading: TruthReading) -> bool:
    return any(name.startswith(split) for name in _splits(_index_file(path, split), reading))


def _splits(path: Path, reading: TruthReading) -> list[str]:
    from boxsieve.formats.options import SPLITS, Request
    from boxsieve.formats.splits import splits_of

    stated = reading.truth_format or ("yolo" if reading.truth_columns else None)
    parts = splits_of(path, Request(scored=False, format=stated, encoding=reading.encoding))
    return [name for name in parts if name.startswith(SPLITS)]  # CVAT's may be called anything
