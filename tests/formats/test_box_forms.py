"""Boxes whose numbers could be corners, sizes or centres, or be turned."""

import label_files as scene
import numpy as np
import pytest
from label_files import coco, listed, write

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_pair, read_truth


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", coco([("b.jpg", "cat", (150, 120, 110, 90), 1)])),
        ("t.csv", "image,class,xmin,ymin,xmax,ymax\nb,cat,150,90,110,120"),
        (
            "b.xml",
            scene.voc_text("b.jpg")
            .replace("300.0", "150")
            .replace("380.0", "110")
            .replace("100.0", "120")
            .replace("190.0", "90"),
        ),
    ],
    ids=["COCO", "CSV", "VOC"],
)
def test_truth_drawn_backwards_is_turned_and_counted(tmp_path, name, content):
    truth = read_truth(write(tmp_path / name, content))
    assert listed(truth) == [("b", "cat", (110, 90, 150, 120))]
    assert "1 box drawn backwards" in truth.notes[0]


def test_sizes_under_the_titles_of_corners_are_not_drawn_backwards(tmp_path):
    text = "image,xmin,ymin,xmax,ymax\n" + "b,150,90,40,30\n" * 3
    with pytest.raises(InputError, match=r"line 2: .*second corner"):
        read_truth(write(tmp_path / "t.csv", text))


def test_many_boxes_drawn_backwards_have_a_way_on(tmp_path):
    path = write(tmp_path / "t.csv", "image,xmin,ymin,xmax,ymax\n" + "b,150,120,110,90\n" * 3)
    with pytest.raises(InputError, match="backwards, give --truth-box-format xyxy"):
        read_truth(path)
    assert read_truth(path, box_format="xyxy").boxes.tolist() == [[110, 90, 150, 120]] * 3


def test_an_angle_of_unknown_meaning_is_named(tmp_path):
    document = coco()
    document["annotations"][0]["rotation"] = 90
    voc = scene.voc_text("b.jpg").replace("</bndbox>", "<rotation>90</rotation></bndbox>")
    for path in (write(tmp_path / "t.json", document), write(tmp_path / "b.xml", voc)):
        assert "'rotation' doesn't turn" in read_truth(path, further=False).notes[0]


@pytest.mark.parametrize("side", ["candidates", "truth"])
@pytest.mark.parametrize("form", ["cxcywh", "xyxy"])
def test_the_boxes_show_that_x_and_y_are_not_the_corner(tmp_path, side, form):
    xywh = np.array([[100 + 60 * n, 100, 30, 40] for n in range(12)], float)
    starts, sizes = np.hsplit(xywh, 2)
    other = np.hstack([starts + sizes / 2, sizes] if form == "cxcywh" else [starts, starts + sizes])

    def table(name):
        rows = (f"a,cat,{x},{y},{w},{h},.9\n" for x, y, w, h in (other if name == side else xywh))
        return write(tmp_path / f"{name}.csv", "image,class,x,y,w,h,score\n" + "".join(rows))

    files, option = (
        (table("candidates"), table("truth")),
        "truth_" * (side == "truth") + "box_format",
    )
    with pytest.raises(InputError, match=rf"{side}\.csv: .* --{option.replace('_', '-')} {form}\."):
        read_pair(*files)
    assert evaluate(*read_pair(*files, **{option: form})).ap == 1
    assert evaluate(*read_pair(*files, **{option: "xywh"})).ap == 0
