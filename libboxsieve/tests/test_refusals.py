"""Bad files and bad arguments get words, and nothing worse."""

import copy
import json
import random

import cases
import numpy as np
import pytest
from replay import exported, on_candidates, on_heads, replay

import boxsieve as bs

BOXES, SCORES = [[0, 0, 10, 10], [0, 0, 10, 5]], [0.9, 0.8]
ODD_VALUES = [None, True, "", "hard", "mask", [], {}, [0], -1, 0, 1, 2, 3, 5, 31, 0.5, -0.5]
ODD_VALUES += [1e-320, 1e-9, 1e6, 2**31, 2**32, 2**63, -(2**63), 1e39, 1e308, -1e308]


def assert_refused(calls):
    _, results = replay([call for call, _ in calls])
    for (_, words), result in zip(calls, results, strict=True):
        assert words in result.get("error", "it was accepted")


def edited(file, change):
    document = json.loads(file)
    change(document)
    return json.dumps(document).encode()


def test_bad_files():
    file = exported(bs.Recipe([bs.SoftNMS()]))

    def with_step(**fields):
        return edited(file, lambda document: document["program"]["steps"][0].update(fields))

    negative = {"default": -1, "labels": [], "values": []}
    files = {
        b"": "this is not JSON",
        file[:-20]: "this is not JSON, at byte",
        b"[" * 100_000: "this is not JSON",
        b"[" * 100_000 + b"]" * 100_000: "not a file that `boxsieve export",
        b"[1e999]": "too large",
        json.dumps(bs.Recipe([]).to_dict()).encode(): "this is a recipe for Python",
        edited(file, lambda document: document.update(version=2, new=1)): "has version 2",
        edited(file, lambda document: document.pop("program")): "program is missing",
        edited(file, lambda document: document.update(features=["peak"])): "numbered otherwise",
        with_step(sigma=1): "program.steps[0].sigma is unknown",
        with_step(method="best"): "program.steps[0].method must be one of score_filter, ",
        with_step(limit=-1): "program.steps[0].limit must be a whole number from 0 to 4294967295",
        with_step(option=2): "step 0: its method or its option is unknown",
        with_step(settings=[]): "step 0: it has the wrong number of settings",
        with_step(settings=[negative] * 3): "step 0: a setting is out of its range",
        with_step(method="rescore", settings=[], numbers=[0, 2, 0, 0]): "step 0: its numbers",
    }
    assert_refused([(on_candidates(text, BOXES, SCORES), words) for text, words in files.items()])


def test_a_file_saved_by_notepad():
    file = b"\xef\xbb\xbf" + exported(bs.Recipe([bs.HardNMS(0.4)])).replace(b", ", b",\r\n")
    _, (result,) = replay([on_candidates(file, BOXES, SCORES)])
    assert result["indices"] == bytes(8)


def test_bad_candidates():
    files = {name: exported(recipe) for name, recipe in cases.recipes("upright").items()}
    soft, masks = files["soft"], exported(cases.recipes("mask")["soft"])
    listed = exported(bs.Recipe([bs.HardNMS({0: 0.5})]))
    rotated = exported(cases.recipes("rotated")["soft"])
    wrong, blank = [BOXES[0], [5, 5, 2, 2]], np.zeros((4, 4))
    assert_refused(
        [
            (on_candidates(soft, wrong, SCORES), "candidate 1: its box is 5, 5, 2, 2, not"),
            (on_candidates(soft, BOXES, [0.9, np.nan]), "candidate 1: its score is"),
            (on_candidates(soft, BOXES, [-3, 1]), "apply a sigmoid"),
            (on_candidates(rotated, [[5, 5, -1, 2, 0]], [1]), "candidate 0: its box is 5, 5, -1"),
            (on_candidates(listed, BOXES, SCORES), "needs labels"),
            (
                on_candidates(listed, BOXES, SCORES, [0, 4]),
                "candidate 1: the recipe has no setting",
            ),
            (on_candidates(files["stitch"], BOXES, SCORES), "needs each candidate's tile"),
            (on_candidates(files["stitch"], BOXES, SCORES, tiles=wrong), "candidate 1: its tile"),
            (on_candidates(files["fuse"], BOXES, SCORES), "need models"),
            (on_candidates(files["fuse"], BOXES, SCORES, models=[0, 2]), "not from 0 to 1"),
            (on_candidates(files["tensor"], BOXES, SCORES), "needs pixels or angles"),
            (on_candidates(files["tensor"], BOXES, SCORES, angles=[0, np.inf]), "its angle"),
            (on_candidates(masks, BOXES, SCORES), "compares masks"),
            (on_candidates(masks, None, [1], masks=[(4, 4, [3, 2])]), "mask 0: its runs cover 5"),
            (on_candidates(masks, None, SCORES, masks=[blank, blank[:2]]), "mask 1: the size is"),
        ]
    )


def test_bad_heads():
    layout, (output,) = cases.raw_outputs("yolov8")

    def call(outputs, recipe=None, size=cases.SIZE, layout=layout):
        return on_heads(exported(recipe, layout=layout, score_threshold=0.2), outputs, size)

    masks, (table, prototypes) = cases.raw_outputs("yolov8-seg")
    assert_refused(
        [
            (on_heads(exported(bs.Recipe([])), [output], cases.SIZE), "the file has no layout"),
            (call([output], size=None), "needs a height and a width"),
            (call([output, output]), "the layout reads 1 outputs, not 2"),
            (call([np.vstack([output, output])]), "output 0: its shape must have"),
            (call([output[:, :4]]), "an output has 4 channels"),
            (call([output * np.nan]), "anchor 0"),
            (call([output], bs.Recipe([bs.HardNMS({3: 0.5})])), "has settings for the class 3"),
            (call([output], bs.Recipe([bs.HardNMS({0: 0.5})])), "no settings for its class"),
            (call(dict.fromkeys(cases.TILES, (output,))), "doesn't stitch"),
            (call({(0, 0, 500, 100): [output]}), "head 0: its tile is not a part of the picture"),
            (call([table, prototypes[:, :5]], layout=masks), "must be prototypes"),
        ]
    )


def places(value):
    """Each container in a document, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutants(file, count, chance):
    original = json.loads(file)
    for _ in range(count):
        document = copy.deepcopy(original)
        for container, key in chance.sample([*places(document)], chance.choice([1, 1, 2])):
            container[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        container, key = chance.choice([*places(document)])
        if chance.random() < 0.2:
            del container[key]
        yield json.dumps(document).encode()


@pytest.mark.parametrize("geometry", ["upright", "rotated", "mask"])
def test_whatever_a_changed_file_holds_it_runs_or_is_refused(geometry):
    chance, calls = random.Random(0), []
    shapes, scores, labels, more = cases.candidates(geometry, 20)
    boxes, masks = (None, shapes) if geometry == "mask" else (shapes, ())
    for name, recipe in cases.recipes(geometry).items():
        call = on_candidates(b"", boxes, scores, labels, cases.picture(), masks=masks, **more)
        count = 500 if name == "tuned" else 60
        calls.append(call | {"files": [*mutants(exported(recipe), count, chance)]})
    names = {"upright": ["yolox", "detr", "yolov8-pose"], "rotated": ["end2end-obb"]}
    for name in names.get(geometry, ["yolov8-seg"]):
        layout, outputs = cases.raw_outputs(name)
        file = exported(None, layout=layout, score_threshold=0.5)
        calls.append(on_heads(b"", outputs, cases.SIZE) | {"files": [*mutants(file, 300, chance)]})
    _, results = replay(calls)
    errors = [result["error"] for result in results if "error" in result]
    assert len(results) / 2 < len(errors) < len(results) - 20
    assert not [error for error in errors if "json.exception" in error or "memory" in error]
