"""Hard NMS's AP, and what every other method gains over it at its default settings.

python benchmarks/methods.py CANDIDATES TRUTH [CANDIDATES TRUTH ...]
"""

import argparse
from pathlib import Path

from timing import print_table

import boxsieve
from boxsieve import ClusterNMS, Recipe
from boxsieve.evaluate import average_precision
from boxsieve.formats import read_pair

METHODS = {
    "hard": boxsieve.HardNMS(),
    "DIoU": boxsieve.DiouNMS(),
    "Soft, Gaussian": boxsieve.SoftNMS(),
    "Soft, linear": boxsieve.SoftNMS("linear"),
    "hybrid": boxsieve.HybridNMS(),
    "anisotropic, by the long side": boxsieve.AnisotropicNMS(),
    "Cluster": ClusterNMS(),
    "Cluster, score penalty": ClusterNMS(score_penalty=True),
    "Cluster, distance": ClusterNMS(distance=True),
    "Cluster, distance, weighted": ClusterNMS(distance=True, weighted=True),
    "Weighted": boxsieve.WeightedNMS(),
    "Matrix, Gaussian": boxsieve.MatrixNMS(),
    "Matrix, linear": boxsieve.MatrixNMS("linear"),
    "fusion, of one model": boxsieve.FuseBoxes(),
}


def column(candidates: Path, truth: Path) -> list[str]:
    found, known = read_pair(candidates, truth)
    results = (Recipe([stage]).apply(found)[0] for stage in METHODS.values())
    hard, *others = (100 * average_precision(each, known).ap for each in results)
    return [f"{hard:.1f}", *(f"{ap - hard:+z.1f}" for ap in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    files = parser.parse_args().files
    columns = [column(*pair) for pair in zip(files[::2], files[1::2], strict=True)]
    header = ["method", *(path.resolve().parent.name for path in files[::2])]
    print_table("AP", header, [list(row) for row in zip(METHODS, *columns, strict=True)])


if __name__ == "__main__":
    main()
