"""Every method as its definition reads, on whole matrices. Nothing here comes from the package."""

import numpy as np


def divide(part, whole):
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def distance_term(a, b):
    a, b = a[:, None], b[None]
    apart = (a[..., :2] + a[..., 2:]) / 2 - (b[..., :2] + b[..., 2:]) / 2
    hull = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    return divide((apart**2).sum(-1), (hull**2).sum(-1))


def overlaps(first, second, kind="iou", beta=1):
    a, b = first[:, None], second[None]
    size_a, size_b = a[..., 2:] - a[..., :2], b[..., 2:] - b[..., :2]
    common = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = common.clip(0).prod(-1)
    if kind == "ios":
        return divide(shared, np.minimum(size_a.prod(-1), size_b.prod(-1)))
    union = size_a.prod(-1) + size_b.prod(-1) - shared
    iou = divide(shared, union)
    if kind == "iou":
        return iou
    if kind == "giou":
        hull = (np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])).prod(-1)
        return iou - np.where(hull > 0, divide((hull - union).clip(0), hull), 1)
    if kind == "diou":
        return iou - distance_term(first, second) ** beta
    turn = np.arctan2(size_a[..., 0], size_a[..., 1]) - np.arctan2(size_b[..., 0], size_b[..., 1])
    v = turn**2 * (4 / np.pi**2)
    return iou - distance_term(first, second) - divide(v, 1 - iou + v) * v


def ranked(scores, rows=None):
    """Best first, and the lower row first among equals."""
    rows = np.arange(len(scores)) if rows is None else np.sort(np.asarray(rows, int))
    return rows[np.argsort(-scores[rows], kind="stable")]


def same_class(labels, count):
    return np.ones((count, count), bool) if labels is None else labels[:, None] == labels


def groups(boxes, scores, labels, threshold, kind="iou", beta=1):
    """Each kept row, with the rows that it suppresses."""
    too_much = overlaps(boxes, boxes, kind, beta) > np.reshape(threshold, (-1, 1)).astype(
        boxes.dtype
    )
    too_much &= same_class(labels, len(boxes))
    waiting, found = np.ones(len(boxes), bool), {}
    for row in ranked(scores):
        if waiting[row]:
            waiting[row] = False
            found[row] = np.flatnonzero(waiting & too_much[row])
            waiting[found[row]] = False
    return found


def hard(boxes, scores, labels, threshold, kind="iou", beta=1):
    return np.array(list(groups(boxes, scores, labels, threshold, kind, beta)), int)


def soft_factors(boxes, labels, method, sigma, threshold):
    u = overlaps(boxes, boxes) * same_class(labels, len(boxes))
    if method == "gaussian":
        return np.exp(-(u**2) / sigma)
    return np.where(u > boxes.dtype.type(threshold), 1 - u, 1)


def soft(boxes, scores, labels, method="gaussian", sigma=0.5, threshold=0.3, floor=0.001):
    factors, scores = soft_factors(boxes, labels, method, sigma, threshold), scores.copy()
    waiting, kept = np.ones(len(boxes), bool), []
    while (rows := np.flatnonzero(waiting & (scores > floor))).size:
        kept.append(rows[scores[rows].argmax()])
        waiting[kept[-1]] = False
        scores[waiting] *= factors[kept[-1], waiting]
    return np.array(kept, int), scores[kept]


def anisotropic(boxes, scores, labels, threshold, along, across, ratio, angles=None):
    real = boxes.dtype.type
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    alike = same_class(labels, len(boxes))
    waiting, kept = hard(boxes, scores, labels, threshold), []
    while len(waiting):
        row, waiting = waiting[0], waiting[1:]
        kept.append(row)
        a, b = real(along) * sizes[row].max(), real(across) * sizes[row].min()
        if a == 0 or b == 0:
            continue
        if angles is None:
            cos, sin = (1, 0) if sizes[row, 0] >= sizes[row, 1] else (0, 1)
        else:
            cos, sin = real(np.cos(angles[row])), real(np.sin(angles[row]))
        dx, dy = (centres[waiting] - centres[row]).T
        with np.errstate(over="ignore"):
            inside = ((dx * cos + dy * sin) / a) ** 2 + ((dy * cos - dx * sin) / b) ** 2 <= 1
        weak = scores[waiting] <= real(ratio) * scores[row]
        waiting = waiting[~(inside & weak & alike[row, waiting])]
    return np.array(kept, int)


def mean_box(boxes, weights):
    return np.average(boxes.astype(float), 0, weights) if weights.sum() > 0 else boxes[0]


def weighted(boxes, scores, labels, threshold):
    u, found = overlaps(boxes, boxes), groups(boxes, scores, labels, threshold)
    means = [
        mean_box(boxes[[row, *rest]], np.append(scores[row], scores[rest] * u[row, rest]))
        for row, rest in found.items()
    ]
    return np.array(list(found), int), np.reshape(means, (-1, 4))


def upper_triangle(boxes, scores, labels):
    order = ranked(scores)
    u = overlaps(boxes, boxes) * same_class(labels, len(boxes))
    return order, np.triu(u[np.ix_(order, order)], 1)


def cluster(boxes, scores, labels, threshold, penalty, distance, merge, sigma=0.2):
    """For every row: whether the iteration keeps it, its score and its box."""
    order, full = upper_triangle(boxes, scores, labels)
    matrix, before = full, None
    while not np.array_equal(matrix, before):
        stays = matrix.max(0, initial=0) <= threshold
        matrix, before = full * stays[:, None], matrix
    boxes, scores = boxes[order], scores[order]
    factors = np.exp(-(matrix**2) / sigma)
    if distance:
        factors = np.minimum(1, factors + distance_term(boxes, boxes) ** 0.6)
    if merge:
        weights = matrix * (matrix > 0.8) * scores + np.diag(scores)
        boxes = np.reshape(
            [mean_box(boxes, w) if w.any() else box for box, w in zip(boxes, weights, strict=True)],
            (-1, 4),
        )
    back = np.argsort(order)
    return (
        stays[back],
        (scores * factors.prod(0) if penalty or distance else scores)[back],
        boxes[back],
    )


def matrix(boxes, scores, labels, method, sigma):
    """Every row's decayed score."""
    order, u = upper_triangle(boxes, scores, labels)
    own = u.max(0, initial=0)[:, None]
    if method == "gaussian":
        factors = np.exp(-(u**2 - own**2) / sigma)
    else:
        factors = np.divide(1 - u, 1 - own, out=np.ones_like(u), where=own < 1)
    return scores * factors.min(0, initial=1)[np.argsort(order)]


def fuse(boxes, scores, labels, models, weights, threshold):
    """{founding row: (box, score)}."""
    weights = np.asarray(weights, float)
    weighed = scores * weights[models]
    members, fused = {}, {}
    for row in ranked(weighed, np.flatnonzero(weights[models] > 0)):
        rivals = [other for other in fused if labels is None or labels[other] == labels[row]]
        u = overlaps(boxes[[row]], np.reshape([fused[other] for other in rivals], (-1, 4)))[0]
        target = rivals[u.argmax()] if u.max(initial=0) > threshold else row
        members.setdefault(target, []).append(row)
        fused[target] = mean_box(boxes[members[target]], weighed[members[target]])
    voters = np.count_nonzero(weights)
    return {
        row: (fused[row], min(1, weighed[rows].mean() * min(len(rows), voters) / weights.sum()))
        for row, rows in members.items()
    }
