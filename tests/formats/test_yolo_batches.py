"""Writing YOLO text into a folder that already holds labels."""

import json

import pytest
from label_files import PLAIN, coco, listed, write

from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_truth, write_boxes

BOX = (80, 80, 120, 120)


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
    assert listed(found) == [(*each, BOX) for each in expected]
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
    assert listed(read_candidates(labels)) == [*PLAIN, ("monday/1", "cat", BOX)]


def test_corrected_detections_are_truth(cli, tmp_path):
    labels = tmp_path / "labels"
    cli("apply", batch(tmp_path, "mon.jpg", "cat"), "--method", "hard", "-o", labels)
    write(labels / "mon.txt", "1 .25 .5 .1 .2\n")
    write(labels / "data.yaml", "names: [cat, dog]\n")
    assert listed(read_truth(labels)) == [("mon", "dog", BOX)]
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
    assert listed(read_candidates(labels)) == [("mon", "cat", BOX)]
