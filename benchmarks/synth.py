"""How fast `boxsieve synth` writes 640-pixel pictures, against merely recoding JPEGs.

    python benchmarks/synth.py EXAMPLES BACKGROUNDS [--count N] [--workers N]

Both sides read and write files, on the same number of processes. Memory is the peak of the largest
process, for a quarter of the pictures and for all of them.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2

from boxsieve.synth.writer import JPEG_QUALITY

PAPER_COUNT = 123_287


def recode(path: Path) -> None:
    copy = path.with_suffix(".copy.jpg")
    cv2.imwrite(str(copy), cv2.imread(str(path)), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])


def used() -> tuple[float, float]:
    """Seconds on the clock, and seconds of CPU time in finished child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), usage.ru_utime + usage.ru_stime


def report(name: str, count: int, began: tuple[float, float]) -> tuple[float, float]:
    seconds, cpu = (now - then for now, then in zip(used(), began, strict=True))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        f"{name:7}{count:8,} pictures {count / seconds:6.0f} a second "
        f"{1000 * cpu / count:6.2f} ms of CPU each   peak so far {peak:.0f} MB"
    )
    return seconds, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples")
    parser.add_argument("backgrounds")
    parser.add_argument("--count", type=int, default=12_000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    command = [sys.executable, "-m", "boxsieve", "synth", options.examples]
    command += ["--backgrounds", options.backgrounds, f"--workers={options.workers}"]
    with tempfile.TemporaryDirectory() as scratch:
        for count in (options.count // 4, options.count):
            folder, began = Path(scratch, str(count)), used()
            arguments = [*command, f"--count={count}", f"--output={folder}"]
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
            ours = report("synth", count, began)
        paths, began = sorted(folder.glob("images/*/*.jpg")), used()
        with ProcessPoolExecutor(options.workers, None, cv2.setNumThreads, (1,)) as pool:
            list(pool.map(recode, paths, chunksize=50))
        plain = report("recode", len(paths), began)
    print(f"share of that rate: {plain[0] / ours[0]:.2f} ({plain[1] / ours[1]:.2f} by CPU time)")
    print(f"{PAPER_COUNT:,} pictures would take {PAPER_COUNT * ours[0] / count / 60:.1f} minutes")


if __name__ == "__main__":
    main()
