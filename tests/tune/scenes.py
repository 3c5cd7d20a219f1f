"""Small made-up scenes whose best recipe is known by construction."""

import json

import numpy as np

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth, offsets_of


def as_sets(candidates, targets, names=None, ignore=None):
    """From one array a picture: rows of box, label and score, and rows of box and label."""
    names = names or [f"picture{number}.jpg" for number in range(len(targets))]
    pictures = [Picture(number + 1, name, 640, 480) for number, name in enumerate(names)]
    found, known = np.vstack(candidates), np.vstack(targets)

    def columns(table, parts):
        return {
            "pictures": pictures,
            "offsets": offsets_of([len(part) for part in parts]),
            "boxes": table[:, :4].copy(),
            "labels": table[:, 4].astype(np.int64),
            "class_names": {int(label): f"class {label:g}" for label in np.unique(known[:, 4])},
        }

    ignore = np.zeros(len(known), dtype=bool) if ignore is None else ignore
    return (
        ScoredBoxes(scores=found[:, 5].copy(), **columns(found, candidates)),
        Truth(ignore=ignore, **columns(known, targets)),
    )


def boxes_at(centres, sides):
    return np.hstack([centres - sides / 2, centres + sides / 2])


def apart_targets(rng, count, classes=1):
    """Targets in distinct cells of a grid, so that none overlaps another."""
    cells = rng.choice(12, count, replace=False)
    centres = np.column_stack([cells % 4, cells // 4]) * 160 + rng.uniform(60, 100, (count, 2))
    boxes = boxes_at(centres, rng.uniform(30, 60, (count, 2)))
    return np.column_stack([boxes, rng.integers(1, classes + 1, count)])


def detect(rng, targets, *, shift=0.0, noise=0.04, copies=5):
    """Several noisy candidates on each target, each moved right by ``shift`` of its width."""
    repeated = np.repeat(targets, copies, axis=0)
    sides = repeated[:, 2:4] - repeated[:, :2]
    centres = (repeated[:, :2] + repeated[:, 2:4]) / 2 + sides * [shift, 0]
    centres = centres + sides * rng.normal(0, noise, sides.shape)
    boxes = boxes_at(centres, sides * np.exp(rng.normal(0, noise, sides.shape)))
    return np.column_stack([boxes, repeated[:, 4], rng.uniform(0.3, 0.95, len(boxes))])


def shifted(seed, pictures=30, classes=1):
    """A detector whose boxes lie too far right, which no method of suppression can mend."""
    rng = np.random.default_rng(seed)
    targets = [apart_targets(rng, 4, classes) for _ in range(pictures)]
    decoys = [detect(rng, apart_targets(rng, 2, classes)) * [1, 1, 1, 1, 1, 0.5] for _ in targets]
    found = [
        np.vstack([detect(rng, t, shift=0.12), d]) for t, d in zip(targets, decoys, strict=True)
    ]
    return as_sets(found, targets)


def nothing_to_gain(seed, scenes=30, frames=1):
    """Plain NMS is as good as can be done, but chance makes other recipes look better or worse.

    Each object gives exact copies of one box, and is a target with the probability of its score.
    The target is that box with unbiased noise. ``frames`` repeats each scene, as a video does.
    """
    rng = np.random.default_rng(seed)
    candidates, targets = [], []
    for _ in range(scenes):
        objects, scores = apart_targets(rng, 6), rng.uniform(0.1, 0.95, 6)
        copies = [np.column_stack([objects, scores * share]) for share in (1, 0.6, 0.3)]
        real = rng.random(6) < scores
        labelled = detect(rng, objects[real], copies=1)[:, :5]
        candidates += [np.vstack(copies)] * frames
        targets += [labelled] * frames
    return as_sets(candidates, targets)


def haunted(seed, pictures=40):
    """One target a picture, with weaker ghosts in a level row on both sides of it."""
    rng = np.random.default_rng(seed)
    candidates, targets = [], []
    for _ in range(pictures):
        centre, sides = rng.uniform([250, 60], [390, 420], (1, 2)), np.array([[40.0, 30.0]])
        target = np.column_stack([boxes_at(centre, sides), [1]])
        places = (
            centre + np.outer([-4.5, -3, -1.5, 1.5, 3, 4.5], [40, 0]) + rng.normal(0, 3, (6, 2))
        )
        ghosts = np.column_stack([boxes_at(places, sides), np.ones(6), rng.uniform(0.1, 0.3, 6)])
        found = np.vstack([detect(rng, target), ghosts])
        found[0, 5] = 1
        found[:, 5] *= 0.1 ** rng.random()  # a weak target scores below a strong one's ghosts
        candidates.append(found)
        targets.append(target)
    return as_sets(candidates, targets)


def as_coco(candidates, truth):
    """The truth as a COCO file's content, and the candidates as COCO results."""

    def rows(boxes):
        corners = boxes.boxes.tolist()
        for (x1, y1, x2, y2), label, at in zip(
            corners, boxes.labels, boxes.picture_of_row(), strict=True
        ):
            bbox = [x1, y1, x2 - x1, y2 - y1]
            yield {"image_id": boxes.pictures[at].id, "category_id": int(label), "bbox": bbox}

    results = [
        row | {"score": float(s)}
        for row, s in zip(rows(candidates), candidates.scores, strict=True)
    ]
    annotations = [
        row | {"id": number + 1, "iscrowd": int(crowd), "area": row["bbox"][2] * row["bbox"][3]}
        for number, (row, crowd) in enumerate(zip(rows(truth), truth.ignore, strict=True))
    ]
    return results, {
        "images": [
            {"id": p.id, "file_name": p.name, "width": p.width, "height": p.height}
            for p in truth.pictures
        ],
        "categories": [{"id": label, "name": name} for label, name in truth.class_names.items()],
        "annotations": annotations,
    }


def write_files(folder, candidates, truth):
    """The arguments that give these sets to ``boxsieve tune``."""
    paths = folder / "candidates.json", folder / "truth.json"
    for path, content in zip(paths, as_coco(candidates, truth), strict=True):
        path.write_text(json.dumps(content))
    return [str(paths[0]), "--truth", str(paths[1])]
