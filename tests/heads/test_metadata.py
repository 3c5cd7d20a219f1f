import pytest

from boxsieve.errors import InputError
from boxsieve.heads import LAYOUTS, Port, layout_of_model

FIXED, FREE = (1, 3, 320, 480), ("batch", 3, "height", "width")
ULTRALYTICS = {"author": "Ultralytics", "names": "{0: 'ant', 1: 'bee'}", "imgsz": "[320, 480]"}


def described(metadata, *shapes, given=FIXED, dtype="float32", **options):
    outputs = [Port(f"output{n}", "float32", shape) for n, shape in enumerate(shapes)]
    return layout_of_model(metadata, [Port("images", dtype, given)], outputs, **options)


@pytest.mark.parametrize(
    ("metadata", "shapes", "name"),
    [
        ({"task": "detect", "end2end": "False"}, [(1, 6, 3150)], "yolov8"),
        ({"task": "detect"}, [("batch", "channels", "anchors")], "yolov8"),
        ({"task": "detect", "end2end": "True"}, [(1, 300, 6)], "end2end"),
        ({"task": "detect"}, [(1, 300, 6)], "end2end"),
        ({"task": "detect", "head": "RTDETRDecoder"}, [(1, 300, 6)], "rtdetr-end2end"),
        ({"task": "obb"}, [(1, 7, 3150)], "yolov8-obb"),
        ({"task": "obb", "args": "{'nms': True}"}, [("batch", 300, 7)], "end2end-obb"),
        ({"task": "pose", "kpt_shape": "[4, 2]"}, [(1, 14, 3150)], "yolov8-pose"),
        ({"task": "segment"}, [(1, 16, 80, 120), (1, 22, 3150)], "yolov8-seg"),
    ],
)
def test_ultralytics_metadata_says_all(metadata, shapes, name):
    layout = described(ULTRALYTICS | metadata, *shapes, given=FREE)
    assert (layout.name, layout.names) == (name, ("ant", "bee"))
    assert layout.preparation.size == (320, 480)
    assert layout.output_names[0] == f"output{len(shapes) - 1}"
    assert described(ULTRALYTICS | metadata, *shapes, given=FREE, layout=layout) == layout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layout": "yolov8"}, "its layout is yolov8-obb, not yolov8"),
        ({"names": ["ant"]}, "1 class names, and its metadata has 2"),
        ({"names": ["bee", "ant"]}, "'bee' is class 1, not 0"),
        ({"size": 640}, r"size of its input is \(320, 480\), not \(640, 640\)"),
    ],
)
def test_options_that_contradict_the_file_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        described(ULTRALYTICS | {"task": "obb"}, (1, 7, 3150), **options)


def test_without_metadata_the_layouts_usual_values_hold_but_for_the_input():
    with pytest.raises(InputError, match=r"give its layout.*output0 \(1, 3150, 85\)"):
        described({}, (1, 3150, 85))
    usual = LAYOUTS["yolox"].preparation
    assert described({}, (1, 3549, 85), given=FREE, layout="yolox").preparation == usual
    ours = described({}, (1, 3150, 85), layout="yolox", channels="rgb", scale=None).preparation
    assert (ours.size, ours.channels, ours.scale) == ((320, 480), "rgb", 1)
    edge = described(
        {}, (1, 6, 9), given=(1, 64, 64, 1), dtype="uint8", layout="yolov8"
    ).preparation
    assert (edge.channels_last, edge.channels, edge.scale) == (True, "grey", 1)


def test_a_model_that_gives_no_boxes():
    with pytest.raises(InputError, match="'classify', which gives no boxes"):
        described(ULTRALYTICS | {"task": "classify"}, (1, 2))
