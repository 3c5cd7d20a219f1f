import csv

import numpy as np
import pytest
from label_files import PLAIN, coco, csv_text, listed, write

from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_truth, write_boxes

CLEAN = csv_text(scored=True)
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        GERMAN,
        "sep=;\n" + GERMAN,
        CLEAN.replace(",", " , "),
        CLEAN.replace(HEADER, "File Name,LABEL,X Min (px),y_min,XMax,Y-max,Confidence"),
        CLEAN.replace("\n", "\n\n,,,,,,\n"),
        "Line 3, night shift,,\n\n" + CLEAN,
        CLEAN.replace("0.9", "9e-01").replace("0.75", "75%").replace("60.5", '"60,5"'),
        CLEAN.replace("\n", ",\n"),
        "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
        "".join(f"{i or ''},{line}\n" for i, line in enumerate([HEADER, *ROWS])),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    found = read_candidates(write(tmp_path / "found.csv", text))
    assert listed(found) == PLAIN
    assert found.scores.tolist() == [0.9, 0.8, 0.75]


@pytest.mark.parametrize(
    ("columns", "cells", "size"),
    [
        ("x1,y1,x2,y2", "10,20,50,60", None),
        ("x0,y0,x1,y1", "10,20,50,60", None),
        ("left,top,width,height", "10,20,40,40", None),
        ("bbox_x,bbox_y,bbox_width,bbox_height,image_width,image_height", "10,20,40,40,99,80", 99),
        ("x_center,y_center,w,h", "30,40,40,40", None),
        ("width,height,xmin,ymin,xmax,ymax", "99,80,10,20,50,60", 99),
        ("width,height,xmin,ymin,xmax,ymax", "40,40,10,20,50,60", None),
        ("width,height,xmin,ymin,xmax,ymax", "100,80,0.1,0.25,0.5,0.75", 100),
    ],
)
def test_columns_are_known_by_name(tmp_path, columns, cells, size):
    truth = read_truth(write(tmp_path / "t.csv", f"image,class_id,{columns}\na.jpg,3.0,{cells}\n"))
    assert listed(truth) == [("a", "3", (10, 20, 50, 60))]
    assert truth.pictures[0].width == size


def test_a_column_of_whole_boxes_needs_its_form(tmp_path):
    path = write(tmp_path / "t.csv", 'image_id,bbox\n0001,"[10, 20, 40, 40]"\n0002,\n')
    with pytest.raises(InputError, match="--truth-box-format"):
        read_truth(path)
    truth = read_truth(path, box_format="xywh")
    assert listed(truth) == [("0001", "0", (10, 20, 50, 60))]
    assert [picture.id for picture in truth.pictures] == ["0001", "0002"]


@pytest.mark.parametrize(
    ("cells", "right"),
    [("1,5;2;1.234,5;9", 1234.5), ("0,5;2;1,234;9", 1.234), ("1;2;1 234;9", 1234)]
    + [(cells, None) for cells in ("1;2;1,234;9", "1;2;1.234;9", "0,5;2;1.234;9")],
)
def test_thousands_separators_are_never_guessed(tmp_path, cells, right):
    path = write(tmp_path / "t.csv", f"image;x1;y1;x2;y2\na;{cells}\n")
    if right is None:
        with pytest.raises(InputError, match=r"line 2, column 'x2'.*thousands"):
            read_truth(path)
    else:
        assert read_truth(path).boxes[0, 2] == right


def test_a_point_between_tabs_is_in_doubt_only_beside_whole_numbers(tmp_path):
    def truth(cells):
        text = f"image x1 y1 x2 y2\na {cells}\n".replace(" ", "\t")
        return read_truth(write(tmp_path / "t.tsv", text))

    assert truth("1.050 0 1.250 300.000").boxes[0, 2] == 1.25
    with pytest.raises(InputError, match="thousands"):
        truth("1.050 100 1.250 300")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("190.0,0.75\n", "19", "line 4: the row has 6 cells"),
        ("60.5", "60,5", "line 2: the row has 8 cells"),
        ("120.0", "", "line 3, column 'xmax': the number is missing"),
        ("0.8", "high", "line 3, column 'score': 'high' is not a number"),
        ("380.0", "80.0", "line 4: .*second corner"),
        ("b.jpg", "", "line 4: the row names no picture"),
        (",score", ",rank", "line 1: no column for the score"),
        ("class", "score", "two columns are called 'score'"),
        ("xmax", "east", "no header with the columns of a box"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"found\.csv.*{cause}"):
        read_candidates(write(tmp_path / "found.csv", CLEAN.replace(old, new)))


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "'=quoted"])
def test_formulas_stay_text(tmp_path, name):
    document = coco()
    document["categories"][0]["name"] = document["images"][0]["file_name"] = name
    write_boxes(tmp_path / "t.csv", read_truth(write(tmp_path / "t.json", document)))
    first = next(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert first["class"] == first["filename"] == "'" + name
    assert listed(read_truth(tmp_path / "t.csv"))[0][:2] == (name, name)


def test_npz_of_many_pictures_or_a_folder_of_one_each(tmp_path):
    names, classes, boxes = map(np.array, zip(*PLAIN, strict=True))
    arrays = {"boxes": boxes.astype(np.float32), "scores": np.ones(3), "labels": classes}
    np.savez_compressed(tmp_path / "all.npz", file_names=names, **arrays)
    (tmp_path / "each").mkdir()
    for name in "ab":
        own = {key: array[names == name] for key, array in arrays.items()}
        np.savez(tmp_path / "each" / f"{name}.npz", **own)
    assert listed(read_candidates(tmp_path / "all.npz")) == PLAIN
    assert listed(read_candidates(tmp_path / "each")) == PLAIN


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": np.array([{}, {}])}, "Python objects, which are never loaded"),
        ({"scores": np.ones(3)}, r"shape \(3,\), but there are 2 boxes"),
        ({"boxes": np.ones((2, 5))}, r"shape \(N, 4\)"),
        ({"boxes": np.array([[0, 0, 9, 9], [20, 20, 5, 5]])}, "row 1: .*--box-format"),
    ],
)
def test_a_wrong_npz_is_named(tmp_path, change, cause):
    np.savez(tmp_path / "x.npz", **({"boxes": np.full((2, 4), 9), "scores": np.ones(2)} | change))
    with pytest.raises(InputError, match=cause):
        read_candidates(tmp_path / "x.npz")


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("class,name", "3,cat"),
        ("class,label", "3,cat"),
        ("class,label", "cat,3"),
        ("class_name,cls", "cat,3"),
        ("class_id,class,name", "3,3,cat"),
    ],
)
def test_a_class_keeps_both_its_id_and_its_name(tmp_path, columns, cells):
    truth = read_truth(write(tmp_path / "t.csv", f"image,{columns},x1,y1,x2,y2\na,{cells},1,2,5,6"))
    assert (truth.labels.tolist(), truth.class_names) == ([3], {3: "cat"})


@pytest.mark.parametrize(
    "text",
    [
        ',image_id,category_id,bbox,score\n0,7,3,"[10, 20, 40, 40]",0.9\n',
        "image_id,class_id,x1,y1,x2,y2,score\n7.0,3.0,10.0,20.0,50.0,60.0,0.9\n",
        "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame_index\n10,20,50,60,3,0.9,,7\n",
        "frame,class,confidence,box\n7,3,0.9,\"{'x1': 10.0, 'y1': 20, 'x2': 50, 'y2': 60.0}\"\n",
    ],
    ids=["COCO results through pandas", "pandas' floats", "supervision", "ultralytics"],
)
def test_tables_as_libraries_write_them(tmp_path, text):
    found = read_candidates(write(tmp_path / "found.csv", text))
    assert listed(found) == [("7", "3", (10, 20, 50, 60))]
    assert found.pictures[0].id == 7


def test_excels_text_with_tabs_is_a_table(tmp_path):
    text = CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")
    assert listed(read_candidates(write(tmp_path / "found.txt", text))) == PLAIN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image_id,x1,y1,x2,y2\n2.02401E+13,1,2,5,6\n", "line 2: a spreadsheet has rounded"),
        ("image,x1,y1,x2,y2,rotation\na,5,0,9,5,30\n", "call it angle_deg or angle_rad"),
        ("xmin,ymin,xmax,ymax,class,name\n1,2,5,6,0,person\n", "'name' seems to hold classes"),
    ],
)
def test_tables_that_would_be_misread_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_truth(write(tmp_path / "t.csv", text))


def test_columns_name_the_fields_of_a_table_without_a_header(tmp_path):
    path = write(tmp_path / "t.csv", "".join(csv_text().splitlines(keepends=True)[1:]))
    assert listed(read_truth(path, columns="filename,class,x1,y1,x2,y2")) == PLAIN
    with pytest.raises(InputError, match="line 1: the line has 6 fields"):
        read_truth(path, columns="filename,class,x1,y1,x2,y2,ignore")
    with pytest.raises(InputError, match="must name a box"):
        read_truth(path, columns="filename,class,a,b,c,d")


def test_a_quoted_cell_can_span_two_batches_of_a_table(tmp_path):
    row = 'a,1,2,5,6,0.5,"{}"\n'.format
    text = "image,x1,y1,x2,y2,score,note\n" + row("x") * 4999 + row("y\nz") + row("x") * 9
    assert read_candidates(write(tmp_path / "t.csv", text)).columns["note"][4999] == "y\nz"
    with pytest.raises(InputError, match="line 5012, column 'score'"):
        read_candidates(write(tmp_path / "t.csv", text + row("x").replace("0.5", "high")))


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
