"""Timing that a noisy machine disturbs little: contenders take turns, and the best round counts."""

import math
import platform
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import boxsieve

Work = Callable[[], object]
Contest = tuple[str, Mapping[str, Work], int]


def best_seconds(contenders: Mapping[str, Work], budget: float = 0.3) -> dict[str, float]:
    """Each contender's best time, from about ``budget`` seconds each and at least two rounds."""
    best = dict.fromkeys(contenders, math.inf)
    spent = dict.fromkeys(contenders, 0.0)
    for turn in range(1, 6):
        for name, work in contenders.items():
            while spent[name] < budget * turn / 5 or (turn <= 2 and spent[name] < 10):
                start = time.perf_counter()
                work()
                seconds = time.perf_counter() - start
                best[name] = min(best[name], seconds)
                spent[name] += seconds
                if spent[name] >= budget * turn / 5:
                    break
    return best


def in_turn(calls: list[Work]) -> Work:
    """Every picture in turn, so that the processor can't learn one picture's branches."""

    def work() -> None:
        for call in calls:
            call()

    return work


def beside_fastest(title: str, contests: Iterable[Contest]) -> None:
    """Print a row for each contest: its name, its contenders, and their number of pictures."""
    print_table(title, ["work", "fastest other", "its time", "boxsieve", "ratio"], [])
    for name, contenders, pictures in contests:
        seconds = best_seconds(contenders)
        ours = seconds.pop("boxsieve")
        other = min(seconds, key=seconds.__getitem__)
        times = (readable(each / pictures) for each in (seconds[other], ours))
        print("|", " | ".join([name, other, *times, f"{seconds[other] / ours:.1f}×"]), "|")


def readable(seconds: float) -> str:
    """Three figures and a unit."""
    unit, size = ("s", 1) if seconds > 0.999 else ("ms", 1e-3) if seconds > 999e-6 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def machine() -> str:
    """The processor and the build of the kernels."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {boxsieve.get_instruction_set()} kernels"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |", flush=True)
