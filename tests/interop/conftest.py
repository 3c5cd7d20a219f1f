import json
import os
import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
import yaml
from PIL import Image

CLASSES = {0: "ant", 1: "bee", 2: "fly"}
# The last layer of a network for each task, in the older design and in YOLO26's.
HEADS = {
    "detect": ("Detect", "Detect", ["nc"]),
    "obb": ("OBB", "OBB26", ["nc", 1]),
    "pose": ("Pose", "Pose26", ["nc", "kpt_shape"]),
    "segment": ("Segment", "Segment26", ["nc", 8, 16]),
}


@pytest.fixture(autouse=True)
def settings_restored(monkeypatch):
    """SAHI lifts Pillow's limit on pixels, and ultralytics chooses torch's threads."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def ultralytics(tmp_path_factory):
    """The package, with no analytics and no reason to download anything."""
    folder = tmp_path_factory.mktemp("settings") / "Ultralytics"
    folder.mkdir()
    (folder / "settings.json").write_text(json.dumps({"sync": False}))
    # Even when offline, it would fetch a font for every data set.
    font = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    shutil.copy(font, folder / "Arial.ttf")
    os.environ.update(
        YOLO_CONFIG_DIR=str(folder.parent), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false"
    )
    # Its import changes how arrays print, torch saves and Pillow opens, which other tests rely on.
    with np.printoptions(), torch._tensor_str.printoptions(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "save", torch.save)
        patch.setattr(Image, "open", Image.open)
        import ultralytics
        from ultralytics.utils import ONLINE

    assert not ultralytics.settings["sync"]
    assert not ONLINE
    ultralytics.settings["runs_dir"] = str(tmp_path_factory.mktemp("runs"))
    return ultralytics


@pytest.fixture(scope="session")
def transformers():
    import transformers

    return transformers


@pytest.fixture(scope="session")
def detr(transformers):
    return transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")


@pytest.fixture
def processor(transformers):
    small = {"shortest_edge": 96, "longest_edge": 192}
    return transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50", size=small)


@pytest.fixture
def pipeline(transformers, detr, processor):
    return transformers.pipeline("object-detection", detr, image_processor=processor)


@pytest.fixture(scope="session")
def pictures():
    """Twelve RGB pictures of blurred colours, in two shapes that both need padding."""
    rng = np.random.default_rng(0)
    coarse = [Image.fromarray(rng.integers(0, 256, (7, 9, 3), np.uint8)) for _ in range(12)]
    sizes = [(301, 170), (150, 211)] * 6
    return [np.array(each.resize(size)) for each, size in zip(coarse, sizes, strict=True)]


@pytest.fixture(scope="session")
def yolo_file(ultralytics, pictures, tmp_path_factory):
    """Makes the .pt of a tiny untrained network whose scores and boxes vary with the picture."""
    folder = tmp_path_factory.mktemp("weights")

    def make(task, yolo26=False):
        path = folder / f"{task}{26 * yolo26}.pt"
        if path.exists():
            return path
        design = {
            "nc": len(CLASSES),
            "kpt_shape": [4, 3],
            "end2end": yolo26,
            "reg_max": 1 if yolo26 else 8,
            "backbone": [[-1, 1, "Conv", [16, 3, 2]] for _ in range(5)],
            "head": [[[2, 3, 4], 1, HEADS[task][yolo26], HEADS[task][2]]],
        }
        path.with_suffix(".yaml").write_text(yaml.safe_dump(design))
        torch.manual_seed(0)
        model = ultralytics.YOLO(path.with_suffix(".yaml"), task=task)
        network = model.model
        for name, weights in network.named_parameters():
            if re.search(r"cv3\.\d\.2\.", name):  # the classes
                weights.data = weights * 8 if "weight" in name else weights * 0 - 4
            elif re.search(r"cv2\.\d\.2\.bias", name):  # the sides
                weights.data.fill_(2.5)
        for layer in network.modules():
            layer.momentum = 1.0  # so that one pass sets the batch norms
        pixels = torch.from_numpy(np.stack(pictures[::2])[:, :160, :288]).permute(0, 3, 1, 2) / 255
        with torch.no_grad():
            network.train()(pixels)
        network.eval().names = CLASSES
        torch.save({"model": network, "train_args": {"task": task, "imgsz": 128}}, path)
        return path

    return make


@pytest.fixture(scope="session")
def yolo_data(ultralytics, yolo_file, pictures):
    """Makes a data.yaml whose labels are a model's own best detections."""

    def make(task):
        folder = yolo_file(task).with_suffix("")
        if not folder.exists():
            (folder / "images").mkdir(parents=True)
            results = ultralytics.YOLO(yolo_file(task))([p[..., ::-1] for p in pictures], max_det=6)
            for number, (picture, result) in enumerate(zip(pictures, results, strict=True)):
                Image.fromarray(picture).save(folder / "images" / f"{number}.png")
                result.save_txt(folder / "labels" / f"{number}.txt")
            settings = {"train": "images", "val": "images", "names": CLASSES, "kpt_shape": [4, 3]}
            if task != "pose":
                del settings["kpt_shape"]
            (folder / "data.yaml").write_text(yaml.safe_dump(settings))
        return folder / "data.yaml"

    return make
