"""Rotated boxes by shapely, and masks by pycocotools. Nothing here comes from the package."""

import numpy as np
import shapely
from oracles import divide
from pycocotools import mask as coco

SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def turned(points, angles):
    cos, sin, x, y = np.cos(angles), np.sin(angles), points[..., 0], points[..., 1]
    return np.stack([x * cos - y * sin, x * sin + y * cos], -1)


def corners(boxes):
    boxes = np.asarray(boxes, float)
    return boxes[:, None, :2] + turned(SIGNS * boxes[:, None, 2:4], boxes[:, 4:])


def seen_from(a, b):
    """The corners of each of b in the frame of each of a, where no digits go on a far origin."""
    a, b = a[:, None, None], b[None, :, None]
    centres = turned(b[..., :2] - a[..., :2], -a[..., 4])
    return centres + turned(SIGNS * b[..., 2:4], b[..., 4] - a[..., 4])


def joint_sides(a, b):
    guest, half = seen_from(a, b), a[:, None, 2:4] / 2
    return np.maximum(guest.max(2), half) - np.minimum(guest.min(2), -half)


def rotated_overlaps(first, second, kind="iou", beta=1):
    a, b = np.asarray(first, float).reshape(-1, 5), np.asarray(second, float).reshape(-1, 5)
    area_a, area_b = (a[:, 2] * a[:, 3])[:, None], b[:, 2] * b[:, 3]
    guest, half = seen_from(a, b), a[:, None, 2:4] / 2
    near = ((guest.min(2) < half) & (guest.max(2) > -half)).all(-1) & (area_a * area_b > 0)
    rows, shared = near.nonzero()[0], np.zeros(near.shape)
    # In halves of the host's sides, on a grid: without one, shapely fails on coinciding edges.
    guests = shapely.polygons((guest[near] / half[rows]).reshape(-1, 4, 2))
    common = shapely.intersection(guests, shapely.box(-1, -1, 1, 1), grid_size=1e-13)
    shared[near] = shapely.area(common) * area_a[rows, 0] / 4
    if kind == "ios":
        return divide(shared, np.minimum(area_a, area_b))
    union = area_a + area_b - shared
    iou = divide(shared, union)
    if kind == "iou":
        return iou
    sides = np.stack([joint_sides(a, b), joint_sides(b, a).swapaxes(0, 1)])
    if kind == "giou":
        hull = sides.prod(-1).min(0)
        return iou - np.where(hull > 0, divide((hull - union).clip(0), hull), 1)
    distance = divide(((a[:, None, :2] - b[:, :2]) ** 2).sum(-1), (sides**2).sum(-1).min(0))
    if kind == "diou":
        return iou - distance**beta
    v = (np.arctan2(*a.T[2:4])[:, None] - np.arctan2(*b.T[2:4])) ** 2 * (4 / np.pi**2)
    return iou - distance - divide(v, 1 - iou + v) * v


def rotated_mean(boxes, weights, first):
    """Each box is first spelled with the angle that is nearest to that of ``first``."""
    quarters = np.round((boxes[:, 4:] - first[4]) / (np.pi / 2))
    sides = np.where(quarters % 2, boxes[:, [3, 2]], boxes[:, 2:4])
    return np.average(np.c_[boxes[:, :2], sides, boxes[:, 4:] - quarters * np.pi / 2], 0, weights)


def encoded(masks):
    return coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))


def mask_overlaps(first, second, kind="iou", beta=1):
    a, b = encoded(first), encoded(second)
    if not (a and b):
        return np.zeros((len(a), len(b)))
    if kind == "iou":
        return coco.iou(a, b, [0] * len(b))
    # Against a crowd, pycocotools divides by the first mask's area.
    return np.maximum(coco.iou(a, b, [1] * len(b)), coco.iou(b, a, [1] * len(a)).T)
