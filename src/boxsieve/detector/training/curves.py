"""A run's history, as a table and as a plot."""

import csv
from pathlib import Path

from matplotlib.figure import Figure
from msgspec.structs import astuple

from boxsieve.detector.training.state import Progress, Report
from boxsieve.output import whole_file

CURVE_FILES = ("history.csv", "curves.png")


def write_curves(folder: Path, progress: Progress) -> None:
    table, plot = (folder / name for name in CURVE_FILES)
    with whole_file(table) as temporary, temporary.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(Report.__struct_fields__)
        writer.writerows([round(value, 6) for value in astuple(row)] for row in progress.reports)
    with whole_file(plot) as temporary:
        _plot(progress).savefig(temporary, dpi=110)


def _plot(progress: Progress) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    losses, accuracy = figure.subplots(1, 2)
    steps = [report.step for report in progress.reports]
    for part in ("box", "objectness", "class"):
        values = [getattr(report, f"{part}_loss") for report in progress.reports]
        losses.plot(steps, values, ".-", label=part)
    for name in ("AP50", "AP"):
        values = [100 * getattr(report, name.lower()) for report in progress.reports]
        accuracy.plot(steps, values, ".-", label=name)
    accuracy.plot(progress.kept.step, 100 * progress.kept.ap, "k*", ms=11, label="saved model")
    losses.set(title="Training loss", ylim=(0, None))
    accuracy.set(title="Validation, in percent", ylim=(0, 102))
    for axes in (losses, accuracy):
        axes.set(xlabel="step", xlim=(0, None))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    return figure
