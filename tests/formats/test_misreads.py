"""Files that invite a wrong reading, or a needless refusal."""

import json

import label_files as scene
import numpy as np
import pytest
from label_files import CLASSES, PLAIN, coco, listed, write
from PIL import Image

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_candidates, read_pair, read_truth, write_boxes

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


def test_pixels_beside_fractions_are_not_scaled(tmp_path):
    document = coco(scored=True)
    for row in document["annotations"]:
        row |= {"bbox": [0.1, 0.1, 0.5, 0.5], "keypoints": [50, 60, 2]}
    found = read_candidates(write(tmp_path / "found.json", document))
    assert found.columns["keypoints_in_pixels"][0].tolist() == [[50, 60, 2]]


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


def test_columns_name_the_fields_of_a_table_without_a_header(tmp_path):
    path = write(tmp_path / "t.csv", "".join(scene.csv_text().splitlines(keepends=True)[1:]))
    assert listed(read_truth(path, columns="filename,class,x1,y1,x2,y2")) == PLAIN
    with pytest.raises(InputError, match="line 1: the line has 6 fields"):
        read_truth(path, columns="filename,class,x1,y1,x2,y2,ignore")
    with pytest.raises(InputError, match="must name a box"):
        read_truth(path, columns="filename,class,a,b,c,d")


@pytest.mark.parametrize("label", ["__ignore__", "_background_"])
def test_labelmes_own_labels_are_no_classes(tmp_path, label):
    path = scene.labelme(tmp_path / "truth") / "b.json"
    content = json.loads(path.read_text())
    content["shapes"].append({"label": label, "points": [[0, 0], [90, 0], [90, 90], [0, 90]]})
    write(path, content)
    stray = [("b.jpg", name, (5, 5, 50, 50), 0.95) for name in CLASSES if label == "__ignore__"]
    found = write(tmp_path / "found.json", coco(scene.BOXES + stray, scored=True))
    found, truth = read_pair(found, path.parent)
    assert (evaluate(found, truth).ap, [*truth.class_names.values()]) == (pytest.approx(1), CLASSES)


@pytest.mark.parametrize("suffix", [".jp2", ".avif", ".heic", ".raw"])
def test_labels_count_whatever_their_pictures_type(tmp_path, suffix):
    picture = scene.pictures(tmp_path / "images" / "val") / "b.jpg"
    picture.rename(picture.with_suffix(suffix))
    write(scene.yolo(tmp_path / "labels" / "val") / "gone.txt", "0 .5 .5 .1 .1")
    truth = read_truth(write(tmp_path / "data.yaml", "val: images/val"), allow_relative=True)
    assert len(truth.labels) == 3
    assert "left out 1 label file without a picture" in truth.notes[0]


@pytest.mark.parametrize(
    ("stated", "real"),
    [
        ("/home/someone/proj/data", "proj/data"),
        ("C:\\Users\\someone\\data", "proj/data"),
        ("set", "proj/datasets/set"),
        ("set", "datasets/set"),
        ("../datasets/set", "proj/datasets/set"),
    ],
)
def test_the_path_of_a_data_yaml_from_elsewhere(tmp_path, stated, real):
    scene.pictures(tmp_path / real / "images" / "val")
    scene.yolo(tmp_path / real / "labels" / "val", names=False)
    text = f"path: {stated}\nval: images/val\nnames: {CLASSES}"
    assert listed(read_truth(write(tmp_path / "proj" / "data.yaml", text))) == PLAIN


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


@pytest.mark.parametrize(
    "change",
    [{"iscrowd": value} for value in (0.0, "0", "false", None, "")]
    + [{"area": float("nan")}, {"area": ""}, {"segmentation": [[]]}, {"segmentation": "none"}],
    ids=str,
)
def test_one_odd_value_refuses_no_file(tmp_path, change):
    document = coco()
    document["annotations"][0] |= change
    document["annotations"][1]["iscrowd"] = 1.0
    document["images"][0] |= {"width": "", "height": -1, "file_name": "a.jpg", "note": "NaN"}
    truth = read_truth(write(tmp_path / "t.json", document))
    assert (listed(truth), truth.ignore.tolist()) == (PLAIN, [False, True, False])


def batch(folder, picture, *classes):
    header = "filename,image_width,image_height,class,x1,y1,x2,y2,score\n"
    rows = (f"{picture},400,200,{name},80,80,120,120,0.5\n" for name in classes)
    return write(folder / "batch.csv", header + "".join(rows))


def test_a_second_batch_joins_the_first(cli, tmp_path):
    labels = tmp_path / "labels"
    cli("apply", batch(tmp_path, "in/mon.jpg", "cat", "dog"), "--method", "hard", "-o", labels)
    edited = (labels / "mon.txt").read_text().replace("0.5\n", "0.25\n")
    write(labels / "mon.txt", edited)
    for _ in range(2):
        tuesday = batch(tmp_path, "other/tue.jpg", "ant", "dog")
        assert cli("apply", tuesday, "--method", "hard", "-o", labels).code == 0
    found = read_candidates(labels)
    expected = [("in/mon", "cat"), ("in/mon", "dog"), ("other/tue", "ant"), ("other/tue", "dog")]
    assert listed(found) == [(*each, BOX[2]) for each in expected]
    assert (found.scores.tolist(), [p.id for p in found.pictures]) == (
        [0.25, 0.25, 0.5, 0.5],
        [1, 2],
    )
    assert (labels / "mon.txt").read_text() == edited
    assert (labels / "data.yaml").read_text() == "names:\n  0: cat\n  1: dog\n  2: ant\n"


def test_a_batch_that_would_change_the_firsts_meaning_is_refused(tmp_path):
    labels = tmp_path / "labels"
    first = read_candidates(write(tmp_path / "first.json", coco(scored=True)))
    write_boxes(labels, first)
    with pytest.raises(InputError, match=r"earlier batch calls class 1 'cat'"):
        renamed = json.dumps(coco(scored=True)).replace('"cat"', '"dog"').replace(".jpg", "2.jpg")
        write_boxes(labels, read_candidates(write(tmp_path / "second.json", renamed)))
    write_boxes(labels, read_candidates(batch(tmp_path, "monday/1.jpg", "cat")))
    with pytest.raises(InputError, match=r"label file of 'monday/1\.jpg'"):
        write_boxes(labels, read_candidates(batch(tmp_path, "tuesday/1.jpg", "cat")))
    assert listed(read_candidates(labels)) == [*PLAIN, ("monday/1", "cat", BOX[2])]


def test_a_wrong_line_far_into_many_files_is_named(tmp_path):
    good = "# found\n\n" + "0 .25 .5 .1 .2 .9\n" * 4000
    for name in "abcd":
        write(tmp_path / f"{name}.txt", good + "0 .25 .5 .1 x .9\n" * (name == "c"))
    with pytest.raises(InputError, match=r"c\.txt, line 4003: 'x' is not a number"):
        read_candidates(tmp_path)


def test_a_quoted_cell_can_span_two_batches_of_a_table(tmp_path):
    row = 'a,1,2,5,6,0.5,"{}"\n'.format
    text = "image,x1,y1,x2,y2,score,note\n" + row("x") * 4999 + row("y\nz") + row("x") * 9
    assert read_candidates(write(tmp_path / "t.csv", text)).columns["note"][4999] == "y\nz"
    with pytest.raises(InputError, match="line 5012, column 'score'"):
        read_candidates(write(tmp_path / "t.csv", text + row("x").replace("0.5", "high")))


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


def test_an_annotation_with_an_empty_bbox_is_counted(tmp_path):
    document = coco()
    document["annotations"].append(document["annotations"][0] | {"bbox": []})
    truth = read_truth(write(tmp_path / "t.json", document))
    assert (listed(truth), truth.empty_boxes) == (PLAIN, 1)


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


def test_corrected_detections_are_truth(cli, tmp_path):
    labels = tmp_path / "labels"
    cli("apply", batch(tmp_path, "mon.jpg", "cat"), "--method", "hard", "-o", labels)
    write(labels / "mon.txt", "1 .25 .5 .1 .2\n")
    write(labels / "data.yaml", "names: [cat, dog]\n")
    assert listed(read_truth(labels)) == [("mon", "dog", BOX[2])]
    assert "truth, yolo" in cli("inspect", labels).out


@pytest.mark.parametrize(
    ("name", "text"), [("classes.txt", "dog\ncat"), ("data.yaml", "names: [dog, cat]")]
)
def test_a_folder_of_the_users_keeps_the_meaning_of_its_ids(tmp_path, name, text):
    labels = write(tmp_path / "labels" / name, text).parent
    with pytest.raises(InputError, match=r"own list of names \(0 'dog', 1 'cat'\)"):
        write_boxes(labels, read_candidates(batch(tmp_path, "mon.jpg", "ant")))
    write_boxes(labels, read_candidates(batch(tmp_path, "mon.jpg", "cat")))
    assert (labels / "mon.txt").read_text().startswith("1 ")
    assert (labels / name).read_text() == text
    assert listed(read_candidates(labels)) == [("mon", "cat", BOX[2])]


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


def test_darknets_keys_in_any_order(tmp_path):
    place = {"center_x": 0.25, "center_y": 0.5, "width": 0.1, "height": 0.2}
    found = {"class_id": 0, "relative_coordinates": place, "confidence": 0.9}
    path = write(tmp_path / "result.json", [{"objects": [found], "frame_id": 1}])
    assert read_candidates(path, allow_relative=True).source.format == "darknet"


def test_a_folder_without_the_truths_pictures_is_named(tmp_path):
    truth = read_truth(write(tmp_path / "t.json", coco()), images=tmp_path)
    assert "has none of the truth's pictures" in truth.notes[0]


@pytest.mark.parametrize("field", ["video", "Camera ID", "seq_name"])
def test_the_same_frame_of_two_videos_is_not_one_picture(tmp_path, field):
    def table(second):
        rows = f"A,1,0,0,9,9,.9\nA,2,0,0,9,9,.9\n{second},0,0,9,9,.8"
        return write(tmp_path / "t.csv", f"{field},frame,x1,y1,x2,y2,score\n{rows}")

    assert len(read_candidates(table("B,3")).pictures) == 3
    for read in (read_candidates, lambda path: read_truth(path, further=False)):
        with pytest.raises(InputError, match=f"line 4: the picture '1' has another '{field}'"):
            read(table("B,1"))


def test_columns_that_compete(tmp_path):
    def table(titles, *rows):
        return write(tmp_path / "t.csv", "\n".join([f"file,{titles}", *(f"a,{r}" for r in rows)]))

    found = read_candidates(table("x1,y1,x2,y2,score,label,pred_class", "0,0,9,9,.5,cat,dog"))
    assert found.class_names == {0: "dog"}
    assert read_truth(tmp_path / "t.csv").class_names == {0: "cat"}
    for true, predicted in (("gt_label", "pred_label"), ("class_id", "Predicted class id")):
        both = table(f"x1,y1,x2,y2,score,{true},{predicted}", "0,0,9,9,.5,3,1", "0,0,9,9,.5,3,3")
        assert read_candidates(both).labels.tolist() == [1, 3]
        assert read_truth(both).labels.tolist() == [3, 3]
    flags = ("0,0,9,9,0,0", "0,0,9,9,0,1", "0,0,9,9,1,0")
    corners = table("x1,y1,x2,y2,iscrowd,difficult", *flags)
    assert read_truth(corners).ignore.tolist() == [False, True, True]
    with pytest.raises(InputError, match="titles say xyxy, and --truth-box-format says xywh"):
        read_truth(corners, box_format="xywh")
    with pytest.raises(InputError, match="centres are fractions"):
        read_truth(table("width,height,x_center,y_center,nw,nh", "640,480,.5,.5,.1,.1"))


def test_pictures_beside_their_labels_in_subfolders_and_ids_as_labels(tmp_path):
    for day in ("mon", "tue"):
        scene.pictures(tmp_path / day)
        shape = {"label": "1", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
        write(tmp_path / day / "a.json", {"shapes": [shape]})
    truth = read_truth(tmp_path, names=["cat", "dog"])
    assert [picture.path.parent.name for picture in truth.pictures] == ["mon", "tue"]
    assert list(map(truth.class_name, truth.labels)) == ["dog", "dog"]


def test_label_studios_short_form_joins_the_tags_of_a_region(tmp_path):
    box = {"x": 2, "y": 2, "width": 10, "height": 10, "original_width": 50, "original_height": 50}
    task = {"id": 1, "image": "a.jpg", "annotation_id": 1, "box": [box, box]}
    task["label"] = [box | {"labels": [name]} for name in ("cat", "dog")]
    task["flags"] = [box | {"choices": ["occluded", "truncated"]}]
    truth = read_truth(write(tmp_path / "min.json", [task]))
    assert list(map(truth.class_name, truth.labels)) == ["cat", "dog"]
