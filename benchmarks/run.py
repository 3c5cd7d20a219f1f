"""Times every feature beside its fastest peer or its floor, and prints docs/benchmarks.md's table.

DATA holds the sets of docs/data.md. Without it the boxes are generated, and the rows that need
labels or pictures are left out.
"""

import argparse
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from scenes import Sources
from timing import Row, as_table, machine, readable

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# Each is a file here, with a function `rows`.
GROUPS = {
    "per_picture": "One picture",
    "inputs": "Unusual input",
    "large": "Huge pictures",
    "batches": "Batches and fusion",
    "shapes": "Rotated boxes and masks",
    "tiles": "Tiles",
    "heads": "Raw output",
    "c_library": "The C library",
    "onnx_export": "Exported to ONNX, in ONNX Runtime",
    "predict": "Running a model",
    "files": "`boxsieve apply`, in a new process",
    "evaluation": "`boxsieve eval`, in a new process",
    "synth": "`boxsieve synth`",
}
# A child's peak memory starts at its parent's, so these run while this process is small.
MEASURED_FIRST = ("files", "evaluation", "synth")


def cells(row: Row) -> list[str]:
    ratio = row.theirs / row.ours
    shown = f"{ratio:,.0f}×" if ratio > 99.5 else f"{ratio:#.2g}".rstrip(".") + "×"
    return [row.work, row.peer, readable(row.theirs), readable(row.ours), shown]


def measure(groups: list[str], sources: Sources) -> str:
    found: dict[str, list[list[str]]] = {group: [] for group in groups}
    for group in sorted(groups, key=lambda each: each not in MEASURED_FIRST):
        for row in import_module(group).rows(sources):
            found[group].append(cells(row))
            print(*found[group][-1], sep=" | ", file=sys.stderr, flush=True)
    lines = [
        line
        for group, own in found.items()
        if own
        for line in ([f"**{GROUPS[group]}**", *[""] * 4], *own)
    ]
    header = ["work", "beside", "its time", "boxsieve", "speed-up"]
    return f"{machine()}, {os.cpu_count()} cores.\n\n{as_table(header, lines)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA")
    parser.add_argument("--candidates", nargs="+", type=Path, help="your own, in place of DATA's")
    parser.add_argument("--model", type=Path, help="yolox_nano.onnx, for the rows of predict")
    parser.add_argument("--recipes", type=Path, help="a folder that keeps the tuned recipes")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    part.add_argument("--write", action="store_true", help="renew the page's table and picture")
    given = parser.parse_args()
    os.environ["YOLO_OFFLINE"] = "true"  # which turns ultralytics' analytics off
    with tempfile.TemporaryDirectory() as scratch:
        plot = PAGE.parent / "images" / "speed.png" if given.write else None
        recipes = given.recipes or Path(scratch)
        table = measure(
            given.only, Sources(given.data, given.candidates, given.model, recipes, plot)
        )
    print(table)
    if given.write:
        between = r"(?s)(?<=<!-- table -->\n).*(?=\n<!-- end -->)"
        PAGE.write_text(re.sub(between, lambda _: f"\n{table}\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
