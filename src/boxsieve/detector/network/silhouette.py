"""A map of where targets lie, to whose borders the edges of boxes are drawn.

From a dozen examples, the anchor heads learn each one's size by heart. Whether a spot belongs to a
target is a local question, and its answer carries over to targets of other shapes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxsieve.detector.network.blocks import Conv

STRIDE = 4
_CHANNELS = 32
_PRIOR_LOGIT = -2.0
_SAMPLES = 24  # along each side of the window round a box
_MARGIN = 0.25  # of the box's side
_PULL = 0.12  # a border draws an edge from about this share of the side away
_FAINT = 0.35  # a border this clear, of at most 1, draws an edge half way
_COARSE = 3.0 * STRIDE  # samples further apart can't place a border well
_CANDIDATES_PER_SNAPPED = 32
_FADE = 0.01  # of score, so that rounding can't decide which of two near ties is moved


class Silhouette(nn.Module):
    """Logits ``(B, H, W)`` at ``STRIDE``, from the backbone's features at strides 8 and 16."""

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.fine, self.middle = (
            nn.Sequential(nn.Conv2d(channels, _CHANNELS, 1, bias=False), nn.BatchNorm2d(_CHANNELS))
            for channels in inputs[:2]
        )
        logits = nn.Conv2d(_CHANNELS, 4, 1)
        logits.bias = nn.Parameter(torch.full((4,), _PRIOR_LOGIT))
        self.predict = nn.Sequential(
            nn.SiLU(), Conv(_CHANNELS, _CHANNELS, 3), logits, nn.PixelShuffle(2)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        middle = functional.interpolate(self.middle(features[1]), scale_factor=2.0, mode="bilinear")
        return self.predict(self.fine(features[0]) + middle)[:, 0]


def windows(maps: Tensor, pictures: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Sample ``(B, H, W)`` maps round ``(N, 4)`` boxes, each of which lies in one of the pictures.

    Returns:
        The samples ``(N, y, x)``, and their x and y in pixels, ``(N, 2, samples)``.
    """
    count, height, width = maps.shape
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    steps = torch.arange(_SAMPLES, device=boxes.device) * (2 / (_SAMPLES - 1)) - 1
    places = centres[..., None] + (sizes / 2 + _share_of_side(boxes, _MARGIN))[..., None] * steps
    # The maps are read as one tall one, so that the boxes need no grouping by picture.
    x = places[:, 0] / STRIDE / width
    y = ((places[:, 1] / STRIDE).clamp(0.5, height - 0.5) + pictures[:, None] * height) / (
        count * height
    )
    grid = torch.stack(torch.broadcast_tensors(2 * x[:, None] - 1, 2 * y[..., None] - 1), -1)
    samples = functional.grid_sample(
        maps.reshape(1, 1, -1, width), grid.flatten(1, 2)[None], "bilinear", "border", False
    )
    return samples.reshape(-1, _SAMPLES, _SAMPLES), places


def profiles(samples: Tensor) -> Tensor:
    """``(N, 2, samples)``: the highest in each column of a window, and in each row."""
    return torch.stack([samples.amax(1), samples.amax(2)], 1)


def snap(boxes: Tensor, scores: Tensor, logits: Tensor) -> Tensor:
    """Move the best of each picture's ``(B, N, 4)`` boxes to the borders near their edges.

    An edge stays where the silhouette doesn't end, as between targets that touch.
    """
    best, rows = scores.amax(2).topk(scores.shape[1] // _CANDIDATES_PER_SNAPPED)
    pictures = torch.arange(rows.shape[0], device=rows.device)[:, None].expand_as(rows)
    rows = rows[..., None].expand(-1, -1, 4)
    chosen = boxes.gather(1, rows)
    edges = chosen.flatten(0, 1)
    samples, places = windows(logits, pictures.flatten(), edges)
    # The root, since a target's outermost parts are thin, and the map is unsure of them.
    inside = profiles(samples).sigmoid().sqrt()
    rises = inside[..., 1:] - inside[..., :-1]
    between = (places[..., 1:] + places[..., :-1]) / 2
    offsets = torch.cat([between, between], 1) - edges[..., None]
    nearness = (-0.5 * (offsets / _share_of_side(edges, _PULL)[..., None]).square()).exp()
    borders = torch.cat([rises, -rises], 1).relu() * nearness
    clarity = borders.sum(2)
    shifts = (borders * offsets).sum(2) * clarity / (clarity.square() + _FAINT**2)
    spacing = places[..., 1] - places[..., 0]
    shifts = shifts * (_COARSE / torch.cat([spacing, spacing], 1)).clamp(max=1).square()
    shares = ((best - best[:, -1:]) / _FADE).clamp(max=1)
    moved = chosen + shares[..., None] * shifts.view_as(chosen)
    starts, ends = moved[..., :2], moved[..., 2:]
    return boxes.scatter(1, rows, torch.cat([starts.minimum(ends), starts.maximum(ends)], 2))


def _share_of_side(boxes: Tensor, share: float) -> Tensor:
    """``(N, 1)`` pixels, and a cell more, which is all that small boxes get."""
    areas = (boxes[:, 2:3] - boxes[:, :1]) * (boxes[:, 3:] - boxes[:, 1:2])
    return share * areas.sqrt() + STRIDE
