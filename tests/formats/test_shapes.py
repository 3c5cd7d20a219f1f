import pytest
from label_files import PLAIN, coco, labelme, listed, pictures, voc, voc_text, write

from boxsieve.errors import InputError
from boxsieve.formats import read_pair, read_truth


@pytest.mark.parametrize("writer", [voc, labelme])
def test_a_folder_with_its_pictures_nearby(tmp_path, writer):
    pictures(tmp_path / "JPEGImages")
    truth = read_truth(writer(tmp_path / "Annotations"))
    assert listed(truth) == PLAIN
    assert [(p.path.name, p.width) for p in truth.pictures] == [
        ("a.jpg", 200),
        ("b.jpg", 400),
        ("c.jpg", 100),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": "IMG_0001.jpg", "b.xml": "IMG_0001.jpg"},
        {"a.xml": "b.jpg", "b.xml": "a.jpg"},
        {"0001.xml": "a.jpg", "0002.xml": "b.jpg"},
    ],
    ids=["stale tag", "tag of another picture", "only the tag is right"],
)
def test_either_the_files_name_or_its_tag_links_it(tmp_path, files):
    for (name, tag), picture in zip(files.items(), ("a.jpg", "b.jpg"), strict=True):
        write(tmp_path / "voc" / name, voc_text(picture, tag))
    found, truth = read_pair(write(tmp_path / "found.json", coco(scored=True)), tmp_path / "voc")
    assert listed(found) == listed(truth)
    assert len(truth.labels) == 3


def test_difficult_is_ignored_and_parts_are_not_objects(tmp_path):
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>".format
    extra = (
        f"<object><part><name>head</name>{box(5)}</part><name>cat</name>"
        f"<Difficult>1</Difficult>{box('1,5')}</object>"
    )
    truth = read_truth(write(tmp_path / "c.xml", voc_text("c.jpg", extra=extra)))
    assert listed(truth) == [("c", "cat", (1.5, 1, 9, 9))]
    assert truth.ignore.tolist() == [True]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<xmax>120.0</xmax>", "", "object 2, <xmax>: the number is missing"),
        ("traffic light", "", "object 2: the class is missing"),
        ("</annotation>", "", "line 5: not valid XML"),
        ("annotation>", "annotations>", "not Pascal VOC"),
    ],
)
def test_wrong_xml_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        read_truth(write(tmp_path / "a.xml", voc_text("a.jpg").replace(old, new)))


def test_labelme_shapes_give_their_bounds(tmp_path):
    shapes = [
        {"label": "a", "points": [[5, 9], [1, 3], [8, 2]], "group_id": 1},
        {"label": "b", "points": [[20, 20], [23, 24]], "shape_type": "circle"},
        {"label": "a", "points": [[30, 9], [31, 3], [38, 12]], "group_id": 1},
        {"label": "c", "points": [[4, 4]], "shape_type": "point"},
    ]
    truth = read_truth(write(tmp_path / "x.json", {"shapes": shapes}))
    assert listed(truth) == [("x", "a", (1, 2, 38, 12)), ("x", "b", (15, 15, 25, 25))]
    assert "shape 4" in truth.notes[0]


def test_near_spellings_of_a_class_are_joined_or_named(tmp_path):
    shapes = [{"label": name, "points": [[0, 0], [9, 9]]} for name in ("a b", "a\xa0b ", "A b")]
    truth = read_truth(write(tmp_path / "x.json", {"shapes": shapes}))
    assert truth.labels.tolist() == [1, 1, 0]
    assert "'A b', 'a b' are kept apart" in truth.notes[0]


def test_accents_composed_or_not_are_one_class(tmp_path):
    shapes = [{"label": name, "points": [[0, 0], [9, 9]]} for name in ("caf\xe9", "cafe\u0301")]
    assert read_truth(write(tmp_path / "x.json", {"shapes": shapes})).class_names == {0: "caf\xe9"}


def test_a_folder_of_two_formats_needs_a_choice(tmp_path):
    labelme(voc(tmp_path))
    with pytest.raises(InputError, match=r"labelme, voc.*--truth-format"):
        read_truth(tmp_path)
    assert listed(read_truth(tmp_path, format="voc")) == PLAIN
