"""Lines of numbers, whose meaning only their count and their values suggest."""

import numpy as np
import pytest
from label_files import listed, write
from PIL import Image

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_candidates, read_pair, read_truth

BOX = ("a", "0", (80, 80, 120, 120))
POSE = "0 .25 .5 .1 .2 .22 .45 .98 .27 .55 .91"


@pytest.fixture
def lines(tmp_path):
    Image.new("RGB", (400, 200)).save(tmp_path / "a.png")
    return lambda text: write(tmp_path / "a.txt", text)


def boxes_of(read):
    return [(picture.removesuffix(".png"), *rest) for picture, *rest in listed(read)]


@pytest.mark.parametrize("options", [{}, {"score_column": "last"}, {"geometry": "rotated"}])
@pytest.mark.parametrize("shape", [".43 .61 .2 .32", ".1 .1 .3 .1 .3 .2 .1 .2"])
def test_a_track_id_is_never_a_score(lines, options, shape):
    with pytest.raises(InputError, match=r"line 1: .*track ids.*save_conf=True"):
        read_candidates(lines(f"0 {shape} 1\n0 {shape} 2\n"), **options)


def test_a_track_id_follows_the_score(lines):
    found = read_candidates(lines("0 .25 .5 .1 .2 .91 7\n0 .25 .5 .1 .2 .8\n"))
    assert (boxes_of(found), found.scores.tolist()) == ([BOX, BOX], [0.91, 0.8])
    assert found.columns["track_id"].tolist() == [7, -1]


@pytest.mark.parametrize(
    ("line", "read", "columns"),
    [
        (f"{POSE} .88", read_candidates, "class,cx,cy,w,h,keypoints,score"),
        (
            "0 .25 .5 .1 .2 .22 .45 .27 .5 .88",
            read_candidates,
            "class,cx,cy,w,h,keypoints_xy,score",
        ),
        ("0 .25 .5 .1 .2 0 .88", read_candidates, "class,cx,cy,w,h,angle,score"),
        ("0 .2 .4 .3 .4 .25 .6 .88", read_candidates, "class,polygon,score"),
        (POSE, read_truth, "class,cx,cy,w,h,keypoints"),
        ("0 .25 .5 .1 .2 .22 .45 2", read_truth, "class,cx,cy,w,h,keypoints"),
        ("0 .25 .5 .1 .2 3", read_truth, "class,cx,cy,w,h,track_id"),
        ("0 .25 .5 .1 .2 3 4 5 6 7", read_truth, "class,cx,cy,w,h,..."),
    ],
)
def test_a_tail_is_read_only_when_told_what_it_is(lines, line, read, columns):
    with pytest.raises(InputError, match=r"a\.txt, line 1") as refusal:
        read(lines(line))
    assert ("--columns" if read is read_candidates else "--truth-columns") in str(refusal.value)
    assert f" {columns} " in str(refusal.value)
    boxes = read(lines(line), columns=columns)
    assert boxes_of(boxes) == [BOX]
    assert read is read_truth or boxes.scores.tolist() == [0.88]


@pytest.mark.parametrize(
    ("line", "read", "columns"),
    [
        ("210 40 36 50 4", read_truth, "left,top,w,h,class"),
        ("210 40 36 50 0.9 4", read_candidates, "left,top,w,h,score,class"),
    ],
)
def test_a_box_before_its_class_is_not_taken_for_one(lines, line, read, columns):
    with pytest.raises(InputError, match=columns):
        read(lines(line), box_format="xywh")
    assert boxes_of(read(lines(line), columns=columns)) == [("a", "4", (210, 40, 246, 90))]


def test_kpt_shape_says_what_the_tail_is(tmp_path):
    (tmp_path / "set" / "images" / "val").mkdir(parents=True)
    Image.new("RGB", (400, 200)).save(tmp_path / "set" / "images" / "val" / "a.png")
    write(tmp_path / "set" / "labels" / "val" / "a.txt", POSE)
    data = write(tmp_path / "set" / "data.yaml", "val: images/val\nkpt_shape: [2, 3]\nnames: [a]")
    found = write(tmp_path / "runs" / "a.txt", f"{POSE} .88 5")
    for read in (
        read_pair(found, data)[0],
        read_pair(found, data.parent)[0],
        read_candidates(found, names=data, images=data.parent),
    ):
        assert (boxes_of(read)[0][2], read.scores.tolist()) == (BOX[2], [0.88])
        np.testing.assert_allclose(read.columns["keypoints"], [[[88, 90, 0.98], [108, 110, 0.91]]])


def test_lines_of_several_lengths_can_only_be_polygons(lines):
    text = "0 .2 .4 .3 .4 .25 .6\n0 .2 .4 .3 .4 .3 .6 .25 .5\n0 .25 .5 .1 .2\n"
    assert boxes_of(read_truth(lines(text))) == [BOX] * 3
    with pytest.raises(InputError, match=r"line 2: .*YOLO pose"):
        read_truth(lines(f"0 .25 .5 .1 .2\n{POSE}"))


def test_a_wrong_line_far_into_many_files_is_named(tmp_path):
    good = "# found\n\n" + "0 .25 .5 .1 .2 .9\n" * 4000
    for name in "abcd":
        write(tmp_path / f"{name}.txt", good + "0 .25 .5 .1 x .9\n" * (name == "c"))
    with pytest.raises(InputError, match=r"c\.txt, line 4003: 'x' is not a number"):
        read_candidates(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "0 .43 .61 .2 .32 3\n1 .7 .3 .1 .2 3",
        "0 .43 .61 .2 .32 1\n0 .7 .3 .1 .2 0",
        "0 .43 .61 .2 .32 -1\n0 .7 .3 .1 .2 -1\n0 .7 .3 .1 .2 2",
        "0 7 .25 .5 .1 .2",
    ],
    ids=["each class counts", "from 0", "untracked", "second"],
)
def test_track_ids_of_other_trackers(lines, text):
    with pytest.raises(InputError, match="track ids"):
        read_candidates(lines(text))


@pytest.mark.parametrize("scores", [(1, 1), (91, 45.5)])
def test_perfect_scores_and_percents_are_scores(lines, scores):
    text = "0 .25 .5 .1 .2 {}\n0 .25 .9 .1 .2 {}".format(*scores)
    assert read_candidates(lines(text), score_column="last").scores.tolist() == list(scores)


def test_a_word_among_the_numbers_names_the_option(lines):
    with pytest.raises(InputError, match="'cat' is not a number; --truth-columns"):
        read_truth(lines("a.jpg,10,10,50,50,cat"))


@pytest.mark.parametrize("name", ["__ignore__", "DontCare", "ignored_regions"])
def test_an_ignore_label_stays_one_after_conversion(tmp_path, lines, name):
    labels = lines("0 .25 .5 .1 .2\n1 .7 .3 .1 .2")
    write(tmp_path / "classes.txt", f"cat\n{name}\n")
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 400, "height": 200}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": name}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [80, 80, 40, 40]},
            {"image_id": 1, "category_id": 2, "bbox": [260, 40, 40, 40]},
        ],
    }
    rows = "image,class,x1,y1,x2,y2,score\na,cat,80,80,120,120,.5\na,cat,260,40,300,80,.9"
    for truth in (labels, write(tmp_path / "t.json", document)):
        assert evaluate(*read_pair(write(tmp_path / "found.csv", rows), truth)).ap == 1
