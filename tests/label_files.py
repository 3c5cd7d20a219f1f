"""One small scene, written by plain code in each format, for the tests of readers and commands."""

import json

from PIL import Image

CLASSES = ["cat", "traffic light"]
SIZES = {"a.jpg": (200, 100), "b.jpg": (400, 200), "c.jpg": (100, 100)}
# Picture, class, corners, score. c.jpg is a background.
BOXES = [
    ("a.jpg", "cat", (10.0, 20.0, 50.0, 60.5), 0.9),
    ("a.jpg", "traffic light", (100.0, 10.0, 120.0, 90.0), 0.8),
    ("b.jpg", "cat", (300.0, 100.0, 380.0, 190.0), 0.75),
]
PLAIN = [(picture[0], name, corners) for picture, name, corners, _ in BOXES]


def listed(boxes):
    """Picture stem, class name and corners of each box that was read."""
    return [
        (
            str(boxes.pictures[owner]).removesuffix(".jpg"),
            boxes.class_name(label),
            tuple(corners.round(6).tolist()),
        )
        for owner, label, corners in zip(
            boxes.picture_of_row(), boxes.labels, boxes.boxes, strict=True
        )
    ]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def pictures(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, size in SIZES.items():
        Image.new("RGB", size, "grey").save(folder / name)
    return folder


def results(boxes=BOXES):
    return [
        {
            "image_id": list(SIZES).index(picture) + 1,
            "category_id": CLASSES.index(name) + 1,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": score,
        }
        for picture, name, (x1, y1, x2, y2), score in boxes
    ]


def coco(boxes=BOXES, scored=False):
    annotations = [{"id": number, **row} for number, row in enumerate(results(boxes))]
    return {
        "images": [
            {"id": number, "file_name": name, "width": width, "height": height}
            for number, (name, (width, height)) in enumerate(SIZES.items(), 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)],
        "annotations": [
            {key: value for key, value in row.items() if scored or key != "score"}
            for row in annotations
        ],
    }


def yolo(folder, scored=False, names=True):
    lines = {}
    for picture, name, (x1, y1, x2, y2), score in BOXES:
        width, height = SIZES[picture]
        box = [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height]
        fields = [CLASSES.index(name), *box, *[score] * scored]
        lines.setdefault(picture[0], []).append(" ".join(map(str, fields)) + "\n")
    for stem, rows in lines.items():
        write(folder / f"{stem}.txt", "".join(rows))
    if names:
        write(folder / "classes.txt", "\n".join(CLASSES))
    return folder


def voc_text(picture, filename=None, extra=""):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for owner, name, (x1, y1, x2, y2), _ in BOXES
        if owner == picture
    )
    width, height = SIZES[picture]
    return (
        f"<annotation><filename>{filename or picture}</filename>\n<size><width>{width}</width>"
        f"<height>{height}</height></size>\n{objects}{extra}</annotation>"
    )


def voc(folder):
    for picture in SIZES:
        write(folder / f"{picture[0]}.xml", voc_text(picture))
    return folder


def labelme(folder):
    for picture, (width, height) in SIZES.items():
        shapes = [
            {"label": name, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"}
            for owner, name, (x1, y1, x2, y2), _ in BOXES
            if owner == picture
        ]
        content = {"shapes": shapes, "imagePath": f"..\\photos\\{picture}"}
        write(folder / f"{picture[0]}.json", content | {"imageWidth": width, "imageHeight": height})
    return folder


def csv_text(scored=False):
    rows = [["filename", "class", "xmin", "ymin", "xmax", "ymax", *["score"] * scored]]
    rows += [[picture, name, *box, *[score] * scored] for picture, name, box, score in BOXES]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
