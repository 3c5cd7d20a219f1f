"""A step's GPU work, recorded once as a CUDA graph.

The network is so small that launching its kernels one by one takes ten times as long as they run.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

_FEWEST_ROWS = 64


class Replay:
    """Stands in for a function of pixels and targets that leaves new gradients behind."""

    def __init__(self, work: Callable[[Tensor, Tensor], Tensor], device: torch.device) -> None:
        self._work, self._device = work, device
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls, self._can_record = 0, False

    def __call__(self, pixels: Tensor, targets: Tensor) -> Tensor:
        self._calls += 1
        if self._calls == 2:  # in the first, the libraries set themselves up
            return self._rehearse(pixels.to(self._device), targets.to(self._device))
        if not self._can_record:
            return self._work(pixels, targets)
        if self._graph is None or len(targets) > len(self._targets):
            self._graph = self._record(pixels, max(2 * len(targets), _FEWEST_ROWS))
        self._pixels.copy_(pixels, non_blocking=True)
        self._targets.fill_(-1)[: len(targets)].copy_(targets, non_blocking=True)
        self._graph.replay()
        return self._result

    def _rehearse(self, pixels: Tensor, targets: Tensor) -> Tensor:
        """Some backbones need the CPU on their way, and torch can't recover from recording one."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            result = self._work(pixels, targets)
            self._can_record = True
        except RuntimeError:
            pass  # any other cause raises again below
        finally:
            torch.cuda.set_sync_debug_mode(mode)
        return result if self._can_record else self._work(pixels, targets)

    def _record(self, pixels: Tensor, rows: int) -> torch.cuda.CUDAGraph:
        self._graph, graph = None, torch.cuda.CUDAGraph()
        self._pixels = torch.empty_like(pixels, device=self._device)
        self._targets = torch.empty(rows, 6, device=self._device)
        # Its own thread only, as the loader's thread goes on pinning memory.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._result = self._work(self._pixels, self._targets)
        return graph
