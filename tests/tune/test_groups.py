"""Copies and the user's own groups, which keep like pictures in one fold."""

from dataclasses import replace

import numpy as np
import pytest
from tune import scenes

from boxsieve.boxes.sets import Picture
from boxsieve.cli import tune_options
from boxsieve.errors import InputError
from boxsieve.tune import tune
from boxsieve.tune.copies import find_copies
from boxsieve.tune.groups import find_groups

PICTURES = [Picture(n, name) for n, name in enumerate(["a_1.jpg", "a_2.jpg", "b_1.jpg"])]


def copied(rows):
    """A picture's rows, mirrored, and shifted."""
    mirrored, shifted = rows.copy(), rows.copy()
    mirrored[:, [0, 2]] = 640 - rows[:, [2, 0]]
    shifted[:, :4] += [17, -23, 17, -23]
    return [rows, mirrored, shifted]


def random_names(count):
    rng = np.random.default_rng(0)
    return [f"{rng.bytes(8).hex()}.jpg" for _ in range(count)]


def stay_together(groups, copies):
    return (np.ptp(groups.reshape(-1, copies), axis=1) == 0).all()


def test_copies_are_found_from_their_boxes_and_do_not_narrow_the_interval():
    """Taken for new pictures, they would narrow it to 0.58. Other folds move it by a tenth."""
    rng, ratios = np.random.default_rng(0), []
    for targets in (1, 2, 4):
        known = [scenes.apart_targets(rng, targets) for _ in range(30)]
        found = [scenes.detect(rng, each, noise=0.1) for each in known]
        tripled = [[copy for rows in part for copy in copied(rows)] for part in (found, known)]
        once, thrice = (
            tune(*sets, trials=1, choose="Soft-NMS, refined")
            for sets in (scenes.as_sets(found, known), scenes.as_sets(*tripled, random_names(90)))
        )
        assert stay_together(thrice.groups, 3)
        narrow, wide = (each.chosen.gain.high - each.chosen.gain.low for each in (thrice, once))
        ratios.append(narrow / wide)
    assert np.mean(ratios) > 0.8


def test_copies_are_found_from_their_pixels():
    """The labels are drawn anew on each copy, so the boxes alone don't tell."""
    rng = np.random.default_rng(0)
    textures = rng.integers(0, 255, (20, 6, 8), np.uint8).repeat(80, 1).repeat(80, 2)
    images = [each for texture in textures for each in (texture, texture[:, ::-1].copy())]
    boxes = [
        np.array([[60.0, 100, 340, 380, 1]]) + rng.uniform(0, 60) * np.array([1, 1, 1, 1, 0])
        for _ in textures
    ]
    known = [c + np.append(rng.uniform(-3, 3, 4), 0) for rows in boxes for c in copied(rows)[:2]]
    truth = scenes.as_sets([np.empty((0, 6))] * 40, known, random_names(40))[1]
    links = find_copies(truth, lambda picture: images[picture.id - 1])[:, :2].astype(int).tolist()
    assert all([first, first + 1] in links for first in range(0, 40, 2))


def test_copies_are_found_from_roboflows_names():
    truth = scenes.shifted(0, pictures=60)[1]
    names = [f"photo{n // 3}_jpg.rf.{name}" for n, name in enumerate(random_names(60))]
    pictures = [replace(p, name=name) for p, name in zip(truth.pictures, names, strict=True)]
    assert stay_together(find_groups(replace(truth, pictures=pictures)).numbers, 3)


def test_it_says_when_the_pictures_show_too_few_scenes():
    candidates, truth = (each.select_pictures([0, 1] * 10) for each in scenes.shifted(0))
    pictures = [replace(p, id=n, name=f"{n}.jpg") for n, p in enumerate(truth.pictures)]
    result = tune(*(replace(each, pictures=pictures) for each in (candidates, truth)), trials=1)
    assert "too few independent scenes" in result.certainty


@pytest.mark.parametrize(
    "text",
    [
        "image,group\na_1.jpg,a\na_2.jpg,a\nb_1.jpg,b\n",
        "\ufeffGroup;Image\r\n\r\nb;b_1.jpg\r\n;\r\na;a_1.jpg\r\na;a_2.jpg\r\n",
        'Cameras of line 3\n\n"IMAGE"\t"GROUP"\tnote\na_1\ta\tx\na_2\ta\t\nb_1\tb\t\nc_1\tc\t\n',
    ],
)
def test_groups_from_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "groups.csv").write_bytes(text.encode())
    assert tune_options.groups(str(tmp_path / "groups.csv"), PICTURES, "utf-8") == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,group\na_1.jpg,a\n", "no group is given for 'a_2.jpg'"),
        ("image,group\na_1.jpg,a\na_1.jpg,b\n", "line 3: 'a_1.jpg' is in two groups"),
        ("image,group\na_1.jpg,\n", "line 2: the row needs both"),
        ("a_1.jpg,a\n", "no header"),
    ],
)
def test_a_bad_table_of_groups(tmp_path, text, message):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        tune_options.groups(str(tmp_path / "groups.csv"), PICTURES, "utf-8")


def test_groups_from_a_pattern(cli, tmp_path):
    files = scenes.write_files(tmp_path, *scenes.shifted(0, pictures=20))
    command = ("tune", *files, "-o", tmp_path / "out", "--trials", 1, "--groups")
    assert "these 10 independent groups" in cli(*command, r"(\d)\.jpg").out
    assert "finds nothing in the name 'picture0.jpg'" in cli(*command, "camera").err
    assert "at least 5 groups" in cli(*command, "picture").err
