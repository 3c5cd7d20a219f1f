"""The own formats of CVAT, Label Studio, ultralytics and darknet, and of well-known data sets."""

import csv
import io
import json
import re

import numpy as np
import pytest
from label_files import BOXES, CLASSES, PLAIN, SIZES, coco, listed, pictures, write, yolo

from boxsieve.errors import InputError
from boxsieve.evaluate import evaluate
from boxsieve.formats import read_candidates, read_pair, read_truth


def boxes_of(picture):
    return [(name, corners, score) for owner, name, corners, score in BOXES if owner == picture]


def cvat_text():
    labels = "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    text = f"<annotations>\n<version>1.1</version><meta><job><labels>{labels}</labels></job></meta>"
    for number, (picture, (width, height)) in enumerate(SIZES.items()):
        text += f'\n<image id="{number}" name="{picture}" width="{width}" height="{height}">'
        for name, (x1, y1, x2, y2), _ in boxes_of(picture):
            text += f'<box label="{name}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0"/>'
        text += '<tag label="cat" source="manual"/></image>'
    return text + "</annotations>"


def studio_tasks(key="annotations"):
    tasks = []
    for picture, (width, height) in SIZES.items():
        regions = [
            {
                "id": name,
                "from_name": "label",
                "original_width": width,
                "original_height": height,
                "score": score,
                "value": {
                    "x": 100 * x1 / width,
                    "y": 100 * y1 / height,
                    "width": 100 * (x2 - x1) / width,
                    "height": 100 * (y2 - y1) / height,
                    "rotation": 0,
                    "rectanglelabels": [name],
                },
            }
            for name, (x1, y1, x2, y2), score in boxes_of(picture)
        ]
        tasks.append({key: [{"result": regions}], "data": {"image": f"/data/upload/3/{picture}"}})
    return tasks


def summary(picture):
    return [
        {
            "name": name,
            "class": CLASSES.index(name),
            "confidence": score,
            "box": dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True)),
        }
        for name, corners, score in boxes_of(picture)
    ]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(row.values() for row in rows)] if rows else [[]])
    return text.getvalue()


def darknet_frames():
    return [
        {
            "frame_id": number,
            "filename": f"data/{picture}",
            "objects": [
                {
                    "class_id": CLASSES.index(name),
                    "name": name,
                    "relative_coordinates": {
                        "center_x": (x1 + x2) / 2 / width,
                        "center_y": (y1 + y2) / 2 / height,
                        "width": (x2 - x1) / width,
                        "height": (y2 - y1) / height,
                    },
                    "confidence": score,
                }
                for name, (x1, y1, x2, y2), score in boxes_of(picture)
            ],
        }
        for number, (picture, (width, height)) in enumerate(SIZES.items(), 1)
    ]


def lines_by_picture(form):
    return {
        f"{picture[0]}.txt": "".join(
            form.format(*box, name=name, w=box[2] - box[0], h=box[3] - box[1], score=score) + "\n"
            for name, box, score in boxes_of(picture)
        ).replace("traffic light", "traffic-light")
        for picture in SIZES
    }


SCENES = {
    "cvat": ({"annotations.xml": cvat_text()}, read_truth),
    "label-studio": ({"project.json": json.dumps(studio_tasks(), indent=1)}, read_truth),
    "predictions": ({"p.json": json.dumps(studio_tasks("predictions"))}, read_candidates),
    "to_json": ({f"{p[0]}.json": json.dumps(summary(p), indent=1) for p in SIZES}, read_candidates),
    "to_csv": ({f"{p[0]}.csv": as_csv(summary(p)) for p in SIZES}, read_candidates),
    "darknet": ({"result.json": json.dumps(darknet_frames(), indent=1)}, read_candidates),
    "dota": (lines_by_picture("{0} {1} {2} {1} {2} {3} {0} {3} {name} 0"), read_truth),
}
SAVED_AS = {
    "clean": lambda name, text: (name, text),
    "Windows": lambda name, text: (name, "\ufeff" + text.replace("\r", "").replace("\n", "\r\n")),
    "UTF-16": lambda name, text: (name, text.encode("utf-16")),
    "capitals": lambda name, text: (f"{name[:-4]}{name[-4:].upper()}", text),
    "empty rows": lambda name, text: (name, "\n" + text.replace("\n", "\n\n") + " \n"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("scene", SCENES)
def test_one_scene_in_each_format_as_people_save_it(tmp_path, scene, saved_as):
    files, read = SCENES[scene]
    for name, content in (SAVED_AS[saved_as](*file) for file in files.items()):
        write(tmp_path / "boxes" / name, content)
    boxes = read(tmp_path / "boxes", images=pictures(tmp_path / "photos"))
    found = [(picture[-1], name.replace("-", " "), box) for picture, name, box in listed(boxes)]
    assert (found, len(boxes.pictures)) == (PLAIN, 3)
    assert read is read_truth or boxes.scores.tolist() == [0.9, 0.8, 0.75]


@pytest.mark.parametrize("scene", ["cvat", "label-studio", "to_json", "to_csv", "darknet", "dota"])
def test_inspect_tells_the_kind(cli, tmp_path, scene):
    files, read = SCENES[scene]
    for name, text in files.items():
        write(tmp_path / name, text)
    facts = json.loads(cli("inspect", tmp_path, "--json").out)
    assert (facts["kind"], facts["boxes"]) == ("truth" if read is read_truth else "candidates", 3)


@pytest.mark.parametrize("scene", SCENES)
def test_a_wrong_value_never_raises_anything_but_an_input_error(tmp_path, scene):
    files, read = SCENES[scene]
    name, text = next(iter(files.items()))
    values = list(re.finditer(r'-?[\d.]+|"[^"]*"|\{[^{}]*\}', text))
    rng, refused = np.random.default_rng(0), 0
    for wrong in ["null", "[]", "{}", '"x"', "-1", "1e999", "NaN", "9" * 20, ""] * 4:
        value = values[rng.integers(len(values))]
        path = write(tmp_path / name, text[: value.start()] + wrong + text[value.end() :])
        try:
            assert np.isfinite(read(path, allow_relative=True).boxes).all()
        except InputError as error:
            refused += name in str(error)
    assert refused


def test_cvats_classes_keep_the_order_of_its_yolo_export(tmp_path):
    text = cvat_text().replace("cat", "zebra")
    found = yolo(tmp_path / "found", scored=True, names=False)
    assert evaluate(*read_pair(found, write(tmp_path / "t.xml", text))).ap == pytest.approx(1)


def test_cvats_tracks_and_other_shapes(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="5" ybr="6">{}</box>'.format
    hard = '<attribute name="difficult">true</attribute>'
    text = (
        "<annotations><meta><task><size>4</size><start_frame>10</start_frame><frame_filter>step=2"
        "</frame_filter><original_size><width>64</width><height>48</height></original_size></task>"
        f'</meta><track id="3" label="car">{box(10, 0, "")}{box(12, 0, hard)}{box(14, 1, "")}'
        '</track><track id="4" label="ball">'
        '<ellipse frame="16" cx="20" cy="20" rx="8" ry="2" rotation="90"/>'
        '</track><track id="5" label="ball"><points frame="16" points="1,2"/></track></annotations>'
    )
    truth = read_truth(write(tmp_path / "annotations.xml", text))
    assert listed(truth) == [
        ("frame_000010", "car", (1, 2, 5, 6)),
        ("frame_000012", "car", (1, 2, 5, 6)),
        ("frame_000016", "ball", (18, 12, 22, 28)),
    ]
    assert (truth.ignore.tolist(), truth.columns["track_id"].tolist()) == ([0, 1, 0], [3, 3, 4])
    assert [picture.width for picture in truth.pictures] == [64] * 4
    assert "frame 16, shape 2" in truth.notes[0]


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-{}",
        "/data/local-files/?d=my%20set/{}",
        "https://example.org/my%20set/{}?signature=1",
        "s3://bucket/{}",
        "/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-{}",
    ],
)
def test_label_studios_addresses_meet_the_pictures_names(tmp_path, address):
    tasks = studio_tasks()
    for task, picture in zip(tasks, SIZES, strict=True):
        task["data"] = {"note": "x", "photo": address.format(picture)}
    pair = read_pair(
        write(tmp_path / "f.json", coco(scored=True)), write(tmp_path / "t.json", tasks)
    )
    assert evaluate(*pair).ap == pytest.approx(1)


def test_label_studios_unfinished_and_repeated_work(tmp_path):
    tasks = studio_tasks()
    tasks[0]["annotations"][0]["updated_at"] = "2025-02"
    tasks[0]["annotations"] += [{"result": [], "updated_at": "2025-01"}]
    tasks[1]["annotations"] += [{"result": [], "was_cancelled": True}]
    tasks[2]["annotations"] = []
    (region,) = regions = tasks[1]["annotations"][0]["result"]
    regions.append(region | {"value": region["value"] | {"labels": ["cat"]}})
    del region["value"]["rectanglelabels"]
    truth = read_truth(write(tmp_path / "t.json", tasks))
    assert (listed(truth), len(truth.pictures)) == (PLAIN, 2)
    assert "task 3" in truth.notes[0] and "task 1" in truth.notes[1]


def test_label_studios_json_min(tmp_path):
    tasks = [
        task["data"] | {"annotation_id": 1, "label": [r | r.pop("value") for r in regions]}
        for task in studio_tasks()
        for regions in [task["annotations"][0]["result"]]
    ]
    assert listed(read_truth(write(tmp_path / "t.json", tasks))) == PLAIN


@pytest.mark.parametrize(("suffix", "text"), [("json", json.dumps), ("csv", as_csv)])
def test_ultralytics_shapes_and_rows_that_name_their_pictures(tmp_path, suffix, text):
    row = summary("b.jpg")[0] | {"track_id": 4, "segments": {"x": [1, 9, 5], "y": [2, 2, 8]}}
    row["keypoints"] = {"x": [3.5], "y": [4.5], "visible": [0.5]}
    found = read_candidates(write(tmp_path / f"b.{suffix}", text([row])))
    assert listed(found) == PLAIN[2:]
    assert {name: column.tolist() for name, column in found.columns.items()} == {
        "segmentation": [[[1, 2, 9, 2, 5, 8]]],
        "track_id": [4],
        "keypoints": [[[3.5, 4.5, 0.5]]],
    }
    row["box"] = {"x1": 10, "y1": 0, "x2": 10, "y2": 8, "x3": 6, "y3": 8, "x4": 6, "y4": 0}
    del row["segments"]
    path = write(tmp_path / f"all.{suffix}", text([row | {"image": name} for name in "xy"]))
    found = read_candidates(path, geometry="rotated")
    assert list(map(str, found.pictures)) == ["x", "y"]
    np.testing.assert_allclose(found.shapes, [[8, 4, 8, 4, np.pi / 2]] * 2)


def test_dotas_results_have_a_file_for_each_class(tmp_path):
    corners = "10 0 20 10 10 20 0 10"
    write(tmp_path / "labelTxt" / "P1.txt", f"gsd:null\n{corners} ship\n{corners} plane 1\n")
    write(tmp_path / "found" / "Task1_ship.txt", f"P1 0.9 {corners}\n")
    found, truth = read_pair(tmp_path / "found", tmp_path / "labelTxt", geometry="rotated")
    assert (listed(found), truth.ignore.tolist()) == ([("P1", "ship", (0, 0, 20, 20))], [0, 1])
    assert evaluate(found, truth).ap == pytest.approx(1)


def test_visdrone_is_named_and_then_read(tmp_path):
    write(tmp_path / "a.txt", "210,40,36,50,1,4,0,1\n5,5,20,20,0,0,0,0,\n")
    with pytest.raises(InputError, match=r"looks like VisDrone.*--truth-format visdrone"):
        read_truth(tmp_path, box_format="xywh")
    truth = read_truth(tmp_path, format="visdrone")
    assert listed(truth.select(~truth.ignore)) == [("a", "car", (210, 40, 246, 90))]
    assert (truth.labels[0], truth.labels[truth.ignore].tolist()) == (4, list(range(1, 12)))


def test_kitti_is_named_and_then_read(tmp_path):
    car = "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59"
    write(tmp_path / "a.txt", f"{car}\nDontCare -1 -1 -10 5 6 50 60 -1 -1 -1 -1000 -1000 -1000 -10")
    with pytest.raises(InputError, match=r"looks like KITTI.*--truth-format kitti"):
        read_truth(tmp_path)
    truth = read_truth(tmp_path, format="kitti")
    assert listed(truth) == [
        ("a", "Car", (587.01, 173.33, 614.12, 200.12)),
        ("a", "Car", (5, 6, 50, 60)),
    ]
    assert truth.ignore.tolist() == [False, True]
    found = read_candidates(write(tmp_path / "a.txt", f"{car} 0.7"), format="kitti")
    assert found.scores.tolist() == [0.7]


def test_wider_face_is_named(tmp_path):
    text = "0--Parade/0_Parade_1.jpg\n1\n449 330 122 149 0 0 0 0 0 0 \n"
    with pytest.raises(InputError, match=r"WIDER FACE.*\.csv with the columns"):
        read_truth(write(tmp_path / "wider_face_val_bbx_gt.txt", text))


MOT_TRUTH = (
    "1,1,9,8,20,40,1,1,0.9\n3,1,9,9,20,40,1,1,1\n1,2,50,8,20,40,0,7,1\n1,3,90,8,50,40,0,3,1\n"
)


@pytest.mark.parametrize("separator", [",", ", ", " ", "\t", ";"])
@pytest.mark.parametrize("tail", ["", ",-1,-1,-1"])
def test_a_mot_sequence(tmp_path, separator, tail):
    found = "".join(
        f"{n},-1,{x},{y},20,40,0.8{tail}\n" for n, x, y in [(1, 50, 8), (1, 9, 8), (3, 9, 9)]
    )
    write(tmp_path / "gt" / "gt.txt", MOT_TRUTH.replace(",", separator))
    write(tmp_path / "det" / "det.txt", found.replace(",", separator))
    write(tmp_path / "seqinfo.ini", "[Sequence]\nseqLength=3\nimWidth=640\nimHeight=480\n")
    found, truth = read_pair(tmp_path, tmp_path)
    assert [box[::2] for box in listed(truth)] == [
        ("000001", (9, 8, 29, 48)),
        ("000001", (50, 8, 70, 48)),
        ("000003", (9, 9, 29, 49)),
    ]
    assert (truth.ignore.tolist(), len(truth.pictures)) == ([False, True, False], 3)
    assert evaluate(found, truth).ap == pytest.approx(1)


def test_several_mot_sequences_and_a_trackers_files(tmp_path):
    for name, frame in (("one", 1), ("two", 2)):
        write(tmp_path / "train" / name / "gt" / "gt.txt", f"{frame},1,9,8,20,40,1,1,1")
        write(tmp_path / "tracks" / f"{name}.txt", f"{frame},5,9,8,20,40,0.5,-1,-1,-1")
    found, truth = read_pair(tmp_path / "tracks", tmp_path / "train")
    assert (evaluate(found, truth).ap, len(truth.pictures)) == (pytest.approx(1), 2)
    assert found.columns["track_id"].tolist() == [5, 5]


def test_a_detectors_names_do_not_rename_mots_one_class(tmp_path):
    truth = read_truth(write(tmp_path / "gt.txt", MOT_TRUTH), names=["person", "bicycle"])
    assert truth.class_names == {1: "person"}


def test_cvats_mot_names_its_classes(tmp_path):
    write(tmp_path / "gt" / "gt.txt", "1,1,9,8,20,40,1,2,1\n1,2,50,8,20,40,0,1,1\n")
    write(tmp_path / "gt" / "labels.txt", "cat\ndog\n")
    truth = read_truth(tmp_path)
    assert ([box[1] for box in listed(truth)], truth.ignore.tolist()) == (["dog", "cat"], [0, 1])


def test_darknets_keys_in_any_order(tmp_path):
    place = {"center_x": 0.25, "center_y": 0.5, "width": 0.1, "height": 0.2}
    found = {"class_id": 0, "relative_coordinates": place, "confidence": 0.9}
    path = write(tmp_path / "result.json", [{"objects": [found], "frame_id": 1}])
    assert read_candidates(path, allow_relative=True).source.format == "darknet"


def test_label_studios_short_form_joins_the_tags_of_a_region(tmp_path):
    box = {"x": 2, "y": 2, "width": 10, "height": 10, "original_width": 50, "original_height": 50}
    task = {"id": 1, "image": "a.jpg", "annotation_id": 1, "box": [box, box]}
    task["label"] = [box | {"labels": [name]} for name in ("cat", "dog")]
    task["flags"] = [box | {"choices": ["occluded", "truncated"]}]
    truth = read_truth(write(tmp_path / "min.json", [task]))
    assert list(map(truth.class_name, truth.labels)) == ["cat", "dog"]
