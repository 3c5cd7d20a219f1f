import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import PLAIN, listed, results, write

from boxsieve.boxes.sets import Picture, ScoredBoxes, Truth, offsets_of
from boxsieve.formats import read_candidates, read_truth, write_boxes

WORDS = st.text("ab7 =-@'\",;.é猫\n", min_size=1, max_size=6).filter(lambda t: t == t.strip())
IDS = st.integers(0, 10**12) | st.from_regex(r"-?[0-9]{1,4}(\.0)?|=?[a-z]{1,4}", fullmatch=True)
CORNERS = st.floats(-500, 4000) | st.integers(-500, 4000).map(lambda number: number / 100)
SIDES = st.floats(2, 3000)


@st.composite
def box_sets(draw):
    ids = draw(st.lists(IDS, min_size=1, max_size=4, unique=True))
    pictures = [
        Picture(image_id, f"{i}{draw(WORDS)}x.png", *draw(st.tuples(*[st.integers(1, 5000)] * 2)))
        for i, image_id in enumerate(ids)
    ]
    labels = draw(st.lists(st.integers(0, 999), min_size=1, max_size=3, unique=True))
    names = draw(st.lists(WORDS, min_size=len(labels), max_size=len(labels), unique=True))
    counts = [draw(st.integers(0, 3)) for _ in pictures]
    row = st.tuples(CORNERS, CORNERS, SIDES, SIDES, st.floats(-9, 9), st.sampled_from(labels))
    rows = np.array([draw(row) for _ in range(sum(counts))]).reshape(-1, 6)
    return ScoredBoxes(
        pictures=pictures,
        offsets=offsets_of(counts),
        boxes=np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]),
        scores=rows[:, 4],
        labels=rows[:, 5].astype(np.int64),
        class_names=dict(zip(labels, names, strict=True)),
    )


def fresh(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp() / "round-trip"
    shutil.rmtree(folder, ignore_errors=True)
    return folder / name


def assert_same(back, boxes):
    assert [replace(picture, path=None) for picture in back.pictures] == boxes.pictures
    assert back.offsets.tolist() == boxes.offsets.tolist()
    assert back.labels.tolist() == boxes.labels.tolist()
    assert [*map(back.class_name, back.labels)] == [*map(boxes.class_name, boxes.labels)]
    assert back.source.class_ids == "given" or not len(back.labels)
    # Sizes and fractions are sums and quotients of the corners, so they can differ by rounding.
    tolerance = 1e-8 if back.source.format == "yolo" else 1e-10
    np.testing.assert_allclose(back.boxes, boxes.boxes, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["x.json", "x.json.gz", "x.csv", "x.tsv", "x.npz", "labels"])
@settings(max_examples=30)
@given(box_sets())
def test_candidates_come_back_whole(tmp_path_factory, name, boxes):
    path = fresh(tmp_path_factory, name)
    write_boxes(path, boxes)
    back = read_candidates(path)
    assert_same(back, boxes)
    assert back.scores.tolist() == boxes.scores.tolist()


@pytest.mark.parametrize("name", ["x.json", "x.csv", "labels"])
@settings(max_examples=30)
@given(box_sets())
def test_truth_comes_back_whole(tmp_path_factory, name, boxes):
    fields = {key: value for key, value in vars(boxes).items() if key != "scores"}
    truth = Truth(ignore=(boxes.scores < 0) & (name != "labels"), **fields)
    path = fresh(tmp_path_factory, name)
    write_boxes(path, truth)
    back = read_truth(path)
    assert_same(back, truth)
    assert back.ignore.tolist() == truth.ignore.tolist()


@settings(max_examples=30)
@given(box_sets())
def test_results_keep_ids_boxes_and_scores(tmp_path_factory, boxes):
    path = fresh(tmp_path_factory, "x.json")
    write_boxes(path, boxes, "coco-results")
    back = read_candidates(path)
    ids = [[s.pictures[i].id for i in s.picture_of_row()] for s in (back, boxes)]
    assert ids[0] == ids[1]
    assert (back.scores.tolist(), back.labels.tolist()) == (
        boxes.scores.tolist(),
        boxes.labels.tolist(),
    )
    np.testing.assert_allclose(back.boxes, boxes.boxes, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["found.json", "found.npz", "found"])
def test_files_of_version_1_open(name):
    found = read_candidates(Path(__file__).parent / "version1" / name)
    assert listed(found) == PLAIN
    assert found.scores.tolist() == [0.9, 0.8, 0.75]


def test_a_table_keeps_ids_that_look_like_numbers(tmp_path):
    rows = [results()[0] | {"image_id": key} for key in ("12", 12, "0001", 1)]
    found = read_candidates(write(tmp_path / "in.json", rows))
    write_boxes(tmp_path / "x.csv", found)
    write_boxes(tmp_path / "out.json", read_candidates(tmp_path / "x.csv"))
    assert json.loads((tmp_path / "out.json").read_text()) == rows
    table = csv.DictReader((tmp_path / "x.csv").read_text().splitlines())
    assert [row["image_id"] for row in table] == ["12", "12", "0001", "1"]
