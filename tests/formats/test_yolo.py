import numpy as np
import pytest
from label_files import CLASSES, PLAIN, coco, listed, pictures, write, yolo

from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_names, read_truth, write_boxes


@pytest.fixture
def dataset(tmp_path):
    for split in ("train", "val"):
        pictures(tmp_path / "images" / split)
        yolo(tmp_path / "labels" / split, names=False)
    (tmp_path / "labels" / "train" / "b.txt").unlink()
    text = "path: ../gone\ntrain: images/train\nval: images/val\nnames: [cat, traffic light]\n"
    write(tmp_path / "data.yaml", text)
    return tmp_path


@pytest.mark.parametrize("entry", [".", "data.yaml", "labels/val", "images/val"])
def test_any_entry_to_a_data_set(dataset, entry):
    truth = read_truth(dataset / entry)
    assert listed(truth) == PLAIN
    assert [picture.path for picture in truth.pictures] == sorted(dataset.glob("images/val/*"))


def test_split_is_chosen_or_named(dataset):
    assert listed(read_truth(dataset, split="train")) == PLAIN[:2]
    with pytest.raises(InputError, match="no split 'test'; give --split, one of 'train', 'val'"):
        read_truth(dataset, split="test")


def test_splits_without_a_data_yaml(dataset):
    (dataset / "data.yaml").unlink()
    write(dataset / "classes.txt", "\n".join(CLASSES))
    assert listed(read_truth(dataset)) == PLAIN
    assert listed(read_truth(dataset, split="train")) == PLAIN[:2]


def test_roboflow_layout_and_lists_of_pictures(tmp_path):
    pictures(tmp_path / "valid" / "images")
    yolo(tmp_path / "valid" / "labels", names=False)
    write(tmp_path / "few.txt", "./valid/images/a.jpg\n")
    write(tmp_path / "data.yaml", f"val: ../valid/images\ntest: few.txt\nnames: {CLASSES}\n")
    assert listed(read_truth(tmp_path)) == listed(read_truth(tmp_path / "valid")) == PLAIN
    assert listed(read_truth(tmp_path, split="test")) == PLAIN[:2]


def test_labels_beside_their_pictures(tmp_path):
    yolo(pictures(tmp_path))
    write(tmp_path / "README.txt", "Labelled on Monday\n")
    (tmp_path / "a.txt").rename(tmp_path / "A.TXT")
    assert listed(read_truth(tmp_path)) == PLAIN


def test_an_empty_folder_has_no_candidates_and_one_of_pictures_is_a_mistake(tmp_path):
    assert "no label files" in read_candidates(tmp_path).notes[0]
    with pytest.raises(InputError, match="found no YOLO label files"):
        read_candidates(pictures(tmp_path / "images"))


def test_fractions_need_sizes(tmp_path):
    folder = yolo(tmp_path / "found", scored=True)
    with pytest.raises(InputError, match=r"--images.*--index"):
        read_candidates(folder)
    assert read_candidates(folder, allow_relative=True).relative
    assert listed(read_candidates(folder, index=write(tmp_path / "t.json", coco()))) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff3 0.5 0.5 0.2 1e-01\r\n",
        "\n\n 3.0\t0.5  .5 0.2 0.1 \n\n",
        "3 0,5 0,5 0,2 0,1",
        "3,0.5,0.5,0.2,0.1",
        "3, 0.5, 0.5, 0.2, 0.1",
        "sep=;\n3;0,5;0,5;0,2;0,1\n;;;;",
        '"3","0.5","0.5","0.2","0.1"',
        "Night shift\nClass\tCX\tCY\tW\tH\n3\t0.5\t0.5\t0.2\t0.1",
        "# class x y w h\n3 0.5 0.5 0.2 0.1\r",
        "3.000000000000000000e+00 5.0e-01 5.0e-01 2.0e-01 1.0e-01",
        "class x_center y_center width height\n3 0.5 0.5 0.2 0.1",
        "# cx cy class w h track\n0.5 0.5 3 0.2 0.1 7",
        "3 0.4 0.45 0.6 0.45 0.6 0.55 0.4 0.55",
    ],
)
def test_lines_as_people_save_them(tmp_path, text):
    write(pictures(tmp_path) / "a.txt", text)
    assert listed(read_truth(tmp_path)) == [("a", "3", (80, 45, 120, 55))]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2", "followed by 3 numbers"),
        ("0 0.5 0.5 0.2 0.1 0.9", "are these candidates"),
        ("0 0.5 0.5 0.2 O.1", "'O.1' is not a number"),
        ("0 0.5 nan 0.2 0.1", "not a finite number"),
        ("0.5 0.5 0.2 0.1 0", "starts with its class"),
        ("-1 0.5 0.5 0.2 0.1", "no class id"),
        ("2 0.5 0.5 0.2 0.1", "class 2 has no name"),
        ("0 50 50 20 10", "in pixels"),
        ("cat 0.5 0.5 0.2 0.1", "other classes are ids"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, line, cause):
    yolo(pictures(tmp_path))
    write(tmp_path / "c.txt", f"0 0.5 0.5 0.2 0.1\n\n{line}\n")
    with pytest.raises(InputError, match=rf"c\.txt, line 3: .*{cause}"):
        read_truth(tmp_path)


@pytest.mark.parametrize("column", ["last", "second"])
@pytest.mark.parametrize("rows", [5, 20, 200])
@pytest.mark.parametrize("raw", [False, True])
def test_the_scores_column_is_read_rightly_or_asked_for(tmp_path, column, rows, raw):
    rng = np.random.default_rng(rows)
    unasked = 0
    for _ in range(30):
        sizes = rng.uniform(0.02, rng.uniform(0.05, 0.9), (rows, 2))
        centres = rng.random((rows, 2)) if raw else rng.uniform(sizes / 2, 1 - sizes / 2)
        scores = rng.random((rows, 1)) ** 8 if raw else rng.uniform(0.25, 1, (rows, 1))
        parts = [centres, sizes, scores] if column == "last" else [scores, centres, sizes]
        np.savetxt(tmp_path / "a.txt", np.hstack([np.zeros((rows, 1)), *parts]))
        try:
            found = read_candidates(tmp_path, allow_relative=True)
            unasked += 1
        except InputError as error:
            assert "--score-column" in str(error)
            found = read_candidates(
                tmp_path, allow_relative=True, score_column=column, box_format="cxcywh"
            )
        assert found.scores.tolist() == scores.ravel().tolist()
    if column == "last" and not raw and rows >= 20:  # what ultralytics writes needs no option
        assert unasked == 30


def test_the_form_of_boxes_is_asked_for(tmp_path):
    write(tmp_path / "a.txt", "traffic light 0.9 10 20 50 60\n")
    with pytest.raises(InputError, match="--box-format"):
        read_candidates(tmp_path)
    found = read_candidates(tmp_path, box_format="xywh")
    assert listed(found) == [("a", "traffic light", (10, 20, 60, 80))]
    write(tmp_path / "a.txt", "0 0.7 0.6 0.9 0.95\n")
    with pytest.raises(InputError, match="--truth-box-format"):
        read_truth(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "names:\n  0: no\n  1: 007\n"),
        ("data.yaml", "names: ['no', '007']"),
        ("obj.names", "\ufeffno\r\n007 \r\n\r\n"),
    ],
)
def test_names_stay_text(tmp_path, name, text):
    assert read_names(write(tmp_path / name, text)) == {0: "no", 1: "007"}


def test_label_files_stay_inside_their_folder(tmp_path):
    document = coco(scored=True)
    document["images"][0]["file_name"] = "../../outside.jpg"
    document["images"][1]["file_name"] = "/etc/b.jpg"
    found = read_candidates(write(tmp_path / "in.json", document))
    write_boxes(tmp_path / "deep" / "out", found)
    written = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.txt"))
    assert written == ["deep/out/c.txt", "deep/out/etc/b.txt", "deep/out/outside.txt"]
    assert (
        (tmp_path / "deep/out/outside.txt").read_text().startswith("1 0.15 0.4025 0.2 0.405 0.9\n")
    )


def test_raw_candidates_that_reach_past_the_picture_need_no_option(tmp_path):
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0.03, 0.2, (300, 1)) * rng.uniform(0.8, 1.2, (300, 2))
    scores = 0.001 + rng.random((300, 1)) ** 8
    np.savetxt(tmp_path / "a.txt", np.hstack([0 * scores, rng.random((300, 2)), sizes, scores]))
    found = read_candidates(tmp_path, allow_relative=True)
    assert ((found.boxes < -0.02) | (found.boxes > 1.02)).any(axis=1).mean() > 0.1
    assert found.scores.tolist() == scores.ravel().tolist()


@pytest.mark.parametrize("suffix", [".jp2", ".avif", ".heic", ".raw"])
def test_labels_count_whatever_their_pictures_type(tmp_path, suffix):
    picture = pictures(tmp_path / "images" / "val") / "b.jpg"
    picture.rename(picture.with_suffix(suffix))
    write(yolo(tmp_path / "labels" / "val") / "gone.txt", "0 .5 .5 .1 .1")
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
    pictures(tmp_path / real / "images" / "val")
    yolo(tmp_path / real / "labels" / "val", names=False)
    text = f"path: {stated}\nval: images/val\nnames: {CLASSES}"
    assert listed(read_truth(write(tmp_path / "proj" / "data.yaml", text))) == PLAIN
