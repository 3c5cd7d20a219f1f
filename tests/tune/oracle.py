"""The fitted stages in plain NumPy, written from their definition in docs/fitted-stages.md."""

import numpy as np

AXES = ("x", "y", "width", "height")


def intersections(box, others):
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    return sides.clip(0).prod(axis=1)


def areas(boxes):
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def ious(box, others):
    shared = intersections(box, others)
    union = areas(box) + areas(others) - shared
    return np.divide(shared, union, out=np.zeros(len(others)), where=shared > 0)


def support_features(box, candidates, scores):
    sides = np.maximum(box[2:] - box[:2], 1e-6)
    u = ious(box, candidates)
    centres = (candidates[:, :2] + candidates[:, 2:]) / 2 - (box[:2] + box[2:]) / 2
    offsets = np.hstack([centres / sides, (candidates[:, 2:] - candidates[:, :2] - sides) / sides])
    weights = {power: scores.clip(0) * u**power for power in (1, 4, 8)}
    totals = {power: weight.sum() + 1e-6 for power, weight in weights.items()}
    features = {
        "peak": weights[4].max(initial=0),
        "support": np.log(totals[4] + 1e-3),
        "agreement": totals[8] / totals[4],
        "aspect": np.log(sides[0] / sides[1]),
        "size": np.log(sides.prod()) / 2,
    }
    for kernel, power in (("wide", 1), ("narrow", 4)):
        votes = weights[power] @ offsets / totals[power]
        features |= {f"{kernel}_{axis}": vote for axis, vote in zip(AXES, votes, strict=True)}
        spread = weights[power] @ (offsets**2).sum(axis=1) / totals[power]
        features[f"{kernel}_spread"] = np.log(spread + 0.01)
    return features


def competition_features(row, boxes, scores, labels, faint):
    scores, same = scores.clip(0), labels == labels[row]
    lead = (4 * (scores - scores[row]) / (scores + 1e-6)).clip(0, 1) * same
    u, shared = ious(boxes[row], boxes), intersections(boxes[row], boxes)
    sizes = np.maximum(areas(boxes), 1e-12)
    return {
        "score": np.log(scores[row] + 1e-3),
        "relative_score": np.log((scores[row] + 1e-3) / (scores[same].max() + 1e-3)),
        "overlap": (u * lead).max(),
        "covered": (shared / sizes[row] * lead * scores).max(),
        "covers": (shared / sizes * lead * scores).max(),
        "rival": (u * scores * ~same * (scores > faint)).max(),
    }


def picture_features(boxes, scores, labels, candidates, image_size, faint):
    """A column for each feature that rests on the whole picture."""
    weights = (scores - 0.1 * max(scores.max(), 0)).clip(0) ** 2
    if scores.max() > faint:
        weights *= scores > faint
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    sizes = np.log(np.maximum(sides, 1e-6).prod(axis=1)) / 2
    usual = np.average(sizes, weights=weights)
    offsets = centres - np.average(centres, axis=0, weights=weights)
    spread = np.average((offsets**2 + sides**2 / 12).sum(axis=1), weights=weights)
    height, width = image_size or (np.nan, np.nan)
    gaps = np.minimum(boxes[:, :2], [width, height] - boxes[:, 2:]) / np.maximum(sides, 1e-6)
    all_boxes, all_scores, all_labels = candidates
    mine = np.flatnonzero(all_labels == labels[scores.argmax()])
    leaders = mine[np.argsort(-all_scores[mine], kind="stable")[:16]]
    closest = [ious(all_boxes[i], all_boxes[mine[mine != i]]).max(initial=0) for i in leaders]
    table = {
        "relative_size": sizes - usual,
        "size_in_layout": sizes - np.log(max(spread, 1e-12)) / 2,
        "size_variety": np.average((sizes - usual) ** 2, weights=weights) ** 0.5,
        "size_in_picture": sizes - np.log(width * height) / 2,
        "picture_aspect": np.log(width / height),
        "edge": gaps.min(axis=1).clip(0, 0.1),
        "usual_size_in_picture": usual - np.log(width * height) / 2,
        "usual_aspect": np.average(np.log(np.maximum(sides, 1e-6)) @ [1, -1], weights=weights),
        "lowest_score": all_scores.min(),
        "closest_pair": max(closest),
    }
    return {name: np.broadcast_to(values, len(boxes)) for name, values in table.items()}


def features(current, candidates, image_size=None, faint=0):
    """One dictionary for each current box. Both arguments are (boxes, scores, labels)."""
    boxes, scores, labels = (np.asarray(column, dtype=np.float64) for column in current)
    candidates = [np.asarray(column, dtype=np.float64) for column in candidates]
    all_boxes, all_scores, all_labels = candidates
    shared = picture_features(boxes, scores, labels, candidates, image_size, faint)
    return [
        support_features(box, all_boxes[all_labels == label], all_scores[all_labels == label])
        | competition_features(row, boxes, scores, labels, faint)
        | {name: values[row] for name, values in shared.items()}
        for row, (box, label) in enumerate(zip(boxes, labels, strict=True))
    ]


def refine(current, candidates, models, names, image_size=None, faint=0):
    """The moved boxes. ``models`` maps labels and "default" to objects with a model's fields."""
    moved = []
    described = features(current, candidates, image_size, faint)
    for box, label, seen in zip(current[0], current[2], described, strict=True):
        model = models.get(int(label), models["default"])
        inputs = np.clip([seen[name] for name in names], model.low, model.high)
        moves = np.clip(
            [
                np.dot(
                    getattr(model, axis), [1, seen[f"wide_{axis}"], seen[f"narrow_{axis}"], *inputs]
                )
                for axis in AXES
            ],
            -1,
            1,
        )
        box = np.asarray(box, dtype=np.float64)
        sides = box[2:] - box[:2]
        centre, sides = (box[:2] + box[2:]) / 2 + moves[:2] * sides, sides * np.exp(moves[2:])
        moved.append([*(centre - sides / 2), *(centre + sides / 2)])
    return np.reshape(moved, (-1, 4))


def rescore(current, candidates, bias, curves, image_size=None, faint=0):
    """The new scores. ``bias`` maps labels and "default" to numbers."""
    described = features(current, candidates, image_size, faint)
    sums = [
        bias.get(int(label), bias["default"])
        + sum(np.interp(seen[name], curve.at, curve.adds) for name, curve in curves.items())
        for label, seen in zip(current[2], described, strict=True)
    ]
    scores = 1 / (1 + np.exp(-np.array(sums)))
    return np.where(current[1] <= faint, scores.clip(max=faint), scores) if faint else scores
