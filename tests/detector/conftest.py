import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from boxsieve.cli import main

COLOURS = {"bar": (230, 60, 40), "disc": (40, 220, 90)}


def clutter(rng, width, height):
    coarse = rng.integers(40, 150, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def draw_part(image, name, box):
    pen = ImageDraw.Draw(image)
    (pen.rectangle if name == "bar" else pen.ellipse)(
        np.subtract(box, (0, 0, 1, 1)).tolist(), COLOURS[name]
    )


def write_photographs(folder, rng):
    """Pictures that synth had no part in, with class ids other than the cut-outs'."""
    folder.mkdir()
    images, annotations = [], []
    for number in range(100, 130):
        image = clutter(rng, 160, 96)
        for label, name, left in ((9, "bar", 4), (4, "disc", 84)):
            width = int(rng.integers(24, 34))
            size = [width, width // 2 if name == "bar" else width]
            x, y = left + int(rng.integers(36)), int(rng.integers(4, 56))
            draw_part(image, name, (x, y, x + size[0], y + size[1]))
            box = {"bbox": [x, y, *size], "area": size[0] * size[1], "iscrowd": 0}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": label} | box
            )
        image.save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 160, "height": 96})
    categories = [{"id": 9, "name": "bar"}, {"id": 4, "name": "disc"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "truth.json").write_text(json.dumps(document))


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Two cut-outs, backgrounds and labelled photographs of red bars and green discs."""
    root, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    for name, size in (("bar", (28, 14)), ("disc", (28, 28))):
        (root / "cutouts" / name).mkdir(parents=True)
        image = Image.new("RGBA", size)
        draw_part(image, name, (0, 0, *size))
        image.save(root / "cutouts" / name / "one.png")
    (root / "backgrounds").mkdir()
    for number in range(12):
        clutter(rng, 120, 90).save(root / f"backgrounds/{number}.jpg")
    write_photographs(root / "photographs", rng)
    return SimpleNamespace(
        root=root,
        cutouts=root / "cutouts",
        backgrounds=root / "backgrounds",
        photographs=root / "photographs",
        truth=root / "photographs/truth.json",
        tiny=["--model=yolov5n", "--tile=64", "--scale=1", "--device=cpu"],
    )


@pytest.fixture(scope="session")
def trained(scene):
    """The folder of a run that learnt from a set that synth wrote."""
    pasted, run = scene.root / "set", scene.root / "run"
    synth = ["synth", scene.cutouts, "--backgrounds", scene.backgrounds, "-o", pasted]
    assert (
        main([*map(str, synth), "--size=96", "--count=200", "--pastes", "1", "2", "--workers=1"])
        == 0
    )
    train = ["train", str(pasted), "-o", str(run), *scene.tiny, "--steps=200", "--validations=2"]
    assert main([*train, "--rate=0.005", "--rotation=0"]) == 0
    return run
