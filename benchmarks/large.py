"""Huge pictures: tiled from a set's, or full of region proposals. Also Ctrl-C and the import."""

import multiprocessing
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from scenes import Scene, Sources, tiled
from timing import WALL, Row, in_turn, race

import boxsieve

METHODS = ("nms", "diou_nms", "soft_nms", "anisotropic_nms")


def call(method: str, scene: Scene) -> partial:
    return partial(getattr(boxsieve, method), scene.boxes, scene.scores, labels=scene.labels)


def extra_bytes(method: str, scene: Scene) -> int:
    """How far the call raises the peak of resident memory, in a process of its own on Linux."""

    def kilobytes(field: str) -> int:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS:")
    call(method, scene)()
    return 1024 * (kilobytes("VmHWM:") - before)


def growth(method: str, small: Scene, large: Scene) -> Row:
    title = f"`{method}`, {len(large.boxes):,} boxes"
    if sys.platform == "linux":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            extra = fresh.submit(extra_bytes, method, large).result()
        title += f", in {extra / len(large.boxes):.0f} bytes a box"
    tenths = in_turn([call(method, small)] * 10)
    return race(title, call(method, large), {"ten times a tenth": tenths})


def proposals(count: int) -> Scene:
    """Sides of 32 to 512 on 1333 × 800."""
    random = np.random.default_rng(0)
    centres, sides = (
        random.uniform(0, [1333, 800], (count, 2)),
        2 ** random.uniform(5, 9, (count, 2)),
    )
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    return Scene(np.float32(boxes), random.random(count, np.float32), None)


def interruption() -> Row:
    """The slowest of five, in a call that would take many seconds."""
    work, delays = call("matrix_nms", proposals(500_000)), []
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for after in np.linspace(0.05, 0.3, 5):
        due = time.perf_counter() + after
        signal.setitimer(signal.ITIMER_REAL, after)
        with suppress(KeyboardInterrupt):
            work()
        delays.append(time.perf_counter() - due)
    signal.signal(signal.SIGALRM, before)
    return Row("from Ctrl-C to the end of a long call", "our limit", 0.2, max(delays))


def rows(sources: Sources) -> Iterator[Row]:
    from peers import checked_hard_nms  # not in the processes that measure memory

    scenes = sources.scenes("cells")
    small, large = tiled(scenes, 100_000), tiled(scenes, 1_000_000)
    for scene in small, large:  # a longer budget, as the first call after a peer has cold memory
        peers = checked_hard_nms([scene], only_indexed=True)
        yield race(f"`nms`, {len(scene.boxes):,} boxes", call("nms", scene), peers, budget=0.6)
    for method in METHODS:
        yield growth(method, small, large)
    for count in 8193, 50_000, 500_000:
        scene = proposals(count)
        ours = partial(call("nms", scene), 0.7)
        peers = {"ours with `max_output`, which goes by score": partial(ours, max_output=count - 1)}
        if count < 10_000:
            peers = checked_hard_nms([scene], 0.7)
        yield race(f"`nms` at 0.7, {count:,} dense proposals", ours, peers, budget=1)
    yield interruption()
    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)
        for name in ("boxsieve", "numpy")
    )
    yield race(
        "starting Python with `import boxsieve`",
        ours,
        {"`import numpy`": theirs},
        budget=1,
        clock=WALL,
    )
