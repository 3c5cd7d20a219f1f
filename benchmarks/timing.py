"""Timing that a noisy machine disturbs little: contenders take turns, and the best round counts."""

import math
import platform
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import boxsieve

Work = Callable[[], object]
Clock = Callable[[], float]
# CPU time leaves out what other programs take. Work on several threads or processes needs WALL.
CPU, WALL = time.process_time, time.perf_counter


class Row(NamedTuple):
    """A line of the table. The times are in seconds."""

    work: str
    peer: str
    theirs: float
    ours: float


def best_seconds(
    contenders: Mapping[str, Work], budget: float = 0.3, clock: Clock = CPU
) -> dict[str, float]:
    """Each contender's best time, from about ``budget`` seconds each and at least two rounds."""
    best = dict.fromkeys(contenders, math.inf)
    spent = dict.fromkeys(contenders, 0.0)
    for turn in range(1, 6):
        for name, work in contenders.items():
            while spent[name] < budget * turn / 5 or (turn <= 2 and spent[name] < 10):
                start = clock()
                work()
                seconds = clock() - start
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


def by_library(seconds: Mapping[str, float]) -> dict[str, float]:
    """Of the contenders that are named "library: form", each library's fastest."""
    best: dict[str, float] = {}
    for name, own in seconds.items():
        library = name.partition(": ")[0]
        best[library] = min(best.get(library, math.inf), own)
    return best


def fastest_of(seconds: Mapping[str, float]) -> tuple[str, float]:
    return min(by_library(seconds).items(), key=lambda each: each[1])


def race(
    title: str,
    ours: Work,
    peers: Mapping[str, Work],
    per: int = 1,
    budget: float = 0.15,
    clock: Clock = CPU,
) -> Row:
    """Ours beside the fastest peer, for one of the ``per`` pictures that each goes through."""
    seconds = best_seconds({**peers, "boxsieve": ours}, budget, clock)
    own = seconds.pop("boxsieve")
    peer, theirs = fastest_of(seconds)
    return Row(title, peer, theirs / per, own / per)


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


def as_table(header: list[str], rows: list[list[str]]) -> str:
    """As Markdown, ready for the docs."""
    lines = header, ["---"] * len(header), *rows
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n\n{as_table(header, rows)}", flush=True)
