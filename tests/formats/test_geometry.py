"""Rotated boxes, masks, tiles and further columns, from each reader through each writer."""

import base64
import io
import json
import math

import numpy as np
import pytest
import shapely
from label_files import coco, listed, results, write
from PIL import Image
from pycocotools import mask as rle

from boxsieve.errors import InputError
from boxsieve.formats import merge, read_candidates, read_pair, read_truth, write_boxes

TURNED = [100, 100, 100, 20, math.pi / 2]
TURNED_BOUNDS = (90, 50, 110, 150)
TRIANGLE = [20.5, 10.2, 90.1, 30.7, 40.3, 80.9]
OUTPUTS = ["x.json", "x.csv", "x.npz"]


def picture(folder, size=(400, 200)):
    folder.mkdir(exist_ok=True)
    Image.new("RGB", size).save(folder / "a.png")
    return folder


def document(*annotations, size=(400, 200)):
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in annotations],
    }


def filled(*polygons, size=(200, 400)):
    return rle.decode(rle.merge(rle.frPyObjects(list(polygons), *size))) > 0


def cvat(shapes):
    return (
        f'<annotations><image name="a.png" width="400" height="200">{shapes}</image></annotations>'
    )


def label_studio(**value):
    region = {"original_width": 400, "original_height": 200, "value": value | {"labels": ["cat"]}}
    return [{"data": {"image": "a.png"}, "annotations": [{"result": [region]}]}]


def labelme(*shapes):
    shapes = [{"label": "cat"} | shape for shape in shapes]
    return {"shapes": shapes, "imageWidth": 400, "imageHeight": 200}


ROTATED_TRUTH = {
    "coco.json": document({"rbox": TURNED}),
    "cvat.json": document({"bbox": [50, 90, 100, 20], "attributes": {"rotation": 90.0}}),
    "cvat.xml": cvat('<box label="cat" xtl="50" ytl="90" xbr="150" ybr="110" rotation="90.00"/>'),
    "roLabelImg/a.xml": "<annotation><object><type>robndbox</type><name>cat</name><robndbox>"
    f"<cx>100</cx><cy>100</cy><w>100</w><h>20</h><angle>{math.pi / 2}</angle></robndbox>"
    "</object></annotation>",
    "CVAT's VOC/a.xml": "<annotation><object><name>cat</name><bndbox><xmin>50</xmin><ymin>90</ymin>"
    "<xmax>150</xmax><ymax>110</ymax></bndbox><attributes><attribute><name>rotation</name>"
    "<value>90.0</value></attribute></attributes></object></annotation>",
    "studio.json": label_studio(x=27.5, y=25, width=25, height=10, rotation=90),
    "labelme/a.json": labelme({"points": [[110, 50], [110, 150], [90, 150], [90, 50]]}),
    "dota/a.txt": "imagesource:GoogleEarth\ngsd:0.146\n110 50 110 150 90 150 90 50 cat 0\n",
    "obb/a.txt": "0 .275 .25 .275 .75 .225 .75 .225 .25",
    "angle.csv": "image,cx,cy,w,h,angle (deg)\na,100,100,100,20,90",
    "corners.csv": "image,x0,y0,x1,y1,x2,y2,x3,y3\na,110,50,110,150,90,150,90,50",
}


@pytest.mark.parametrize("name", ROTATED_TRUTH)
def test_a_rotation_is_never_dropped(tmp_path, name):
    path, images = write(tmp_path / name, ROTATED_TRUTH[name]), picture(tmp_path / "photos")
    assert listed(read_truth(path, images=images))[0][2] == TURNED_BOUNDS
    truth = read_truth(path, images=images, geometry="rotated")
    np.testing.assert_allclose(truth.shapes, [TURNED], atol=1e-9)
    np.testing.assert_allclose(truth.boxes, [TURNED_BOUNDS], atol=1e-9)
    masks = read_truth(path, images=images, geometry="mask").shapes
    assert masks.areas().tolist() == [2000]


def test_corners_are_scaled_before_they_are_measured(tmp_path):
    write(picture(tmp_path, (800, 400)) / "a.txt", "0 .45 .3 .6 .6 .55 .7 .4 .4")
    expected = [[400, 200, 169.706, 56.569, math.pi / 4]]
    np.testing.assert_allclose(read_truth(tmp_path, geometry="rotated").shapes, expected, atol=1e-3)
    found = write(tmp_path / "found" / "a.txt", "0 .45 .3 .6 .6 .55 .7 .4 .4 .9 3")
    with pytest.raises(InputError, match="--images"):
        read_candidates(found, geometry="rotated", allow_relative=True)
    found, _ = read_pair(found, tmp_path / "a.txt", geometry="rotated")
    np.testing.assert_allclose(found.shapes, expected, atol=1e-3)
    assert (found.scores.tolist(), found.columns["track_id"].tolist()) == ([0.9], [3])


def test_a_polygon_gives_its_smallest_rectangle(tmp_path):
    polygons = np.random.default_rng(0).uniform(10, 190, (20, 7, 2))
    path = write(tmp_path / "a.json", labelme(*({"points": p.tolist()} for p in polygons)))
    areas = [shapely.MultiPoint(points).minimum_rotated_rectangle.area for points in polygons]
    np.testing.assert_allclose(read_truth(path, geometry="rotated").shapes[:, 2:4].prod(1), areas)


def test_ultralytics_rotated_results_have_no_bbox(tmp_path):
    rows = [{"image_id": 1, "category_id": 1, "score": 0.5, "rbox": TURNED, "poly": [0] * 8}]
    found = read_candidates(write(tmp_path / "predictions.json", rows), geometry="rotated")
    write_boxes(tmp_path / "x.json", found)
    (row,) = json.loads((tmp_path / "x.json").read_text())
    assert row["rbox"] == TURNED
    np.testing.assert_allclose(row["poly"], [110, 50, 110, 150, 90, 150, 90, 50])
    assert "--geometry rotated" in read_candidates(tmp_path / "x.json").notes[0]


def test_a_polygons_pixels_are_pycocotools(tmp_path):
    square = {"bbox": [1.7, 1.7, 4, 4], "segmentation": [[1.7, 1.7, 5.7, 1.7, 5.7, 5.7, 1.7, 5.7]]}
    truth = read_truth(write(tmp_path / "t.json", document(square)), geometry="mask")
    assert truth.shapes.dense(0)[2:6, 2:6].sum() == truth.shapes.areas()[0] == 16
    assert truth.boxes.tolist() == [[2, 2, 6, 6]]


def png_text(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def runs(pixels):
    edges = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
    return np.diff([0, *edges, pixels.size]).tolist()


PIXELS = filled(TRIANGLE)
POINTS = np.reshape(TRIANGLE, (3, 2))
PATCH = PIXELS[5:90, 15:95]
MASK_TRUTH = {
    "polygon.json": document({"segmentation": [TRIANGLE]}),
    "runs.json": document({"segmentation": {"size": [200, 400], "counts": runs(PIXELS.T)}}),
    "seg/a.txt": "0 " + " ".join(map(str, (POINTS / [400, 200]).ravel())),
    "labelme/a.json": labelme({"points": POINTS.tolist(), "shape_type": "polygon"}),
    "painted/a.json": labelme(
        {"points": [[15, 5], [94, 89]], "shape_type": "mask", "mask": png_text(PATCH)}
    ),
    "polygon.xml": cvat('<polygon label="cat" points="20.5,10.2;90.1,30.7;40.3,80.9"/>'),
    "painted.xml": cvat(
        f'<mask label="c" rle="{str(runs(PATCH))[1:-1]}" left="15" top="5" width="80" height="85"/>'
    ),
    "studio.json": label_studio(points=(POINTS / [4, 2]).tolist()),
}


@pytest.mark.parametrize("name", MASK_TRUTH)
def test_masks_of_every_tool(tmp_path, name):
    path = write(tmp_path / name, MASK_TRUTH[name])
    truth = read_truth(path, images=picture(tmp_path / "photos"), geometry="mask")
    assert np.array_equal(truth.shapes.dense(0), PIXELS)


def test_polygons_rle_and_boxes_mix_in_truth(tmp_path):
    coded = {"size": [200, 400], "counts": runs(~PIXELS.T)}
    parts = [TRIANGLE, [200, 20, 300, 20, 250, 90]]
    shapes = {"segmentation": parts}, {"segmentation": coded}, {"bbox": [0, 0, 5, 4]}
    truth = read_truth(write(tmp_path / "t.json", document(*shapes)), geometry="mask")
    assert np.array_equal(truth.shapes.to_dense()[:2], [filled(*parts), ~PIXELS])
    assert truth.shapes.areas()[2] == 20
    assert "1 box without a mask" in truth.notes[0]


@pytest.mark.parametrize(
    ("geometry", "change", "cause"),
    [
        ("rotated", {"rbox": None}, "no rotation, which --geometry rotated needs"),
        ("rotated", {"rbox": [1, 2, 3, 4]}, "'rbox' must be"),
        ("rotated", {"rbox": [1, 2, -3, 4, 0]}, "no negative side"),
        ("rotated", {"bbox": TURNED}, "goes in 'rbox'"),
        ("mask", {"segmentation": [], "rbox": None}, "no mask"),
        ("mask", {"segmentation": [[1, 2, 3]]}, "not a list of polygons"),
        ("mask", {"segmentation": {"size": [200, 400], "counts": [5]}}, "the mask is wrong"),
        ("mask", {"segmentation": {"size": [4, 5], "counts": [20]}}, "5 × 4, but its picture"),
        ("upright", {"tile": None}, "'tile' is missing"),
        ("upright", {"tile": [9, 0, 5, 5]}, "'tile' must be"),
    ],
)
def test_a_wrong_shape_is_named(tmp_path, geometry, change, cause):
    row = {"bbox": [1, 2, 3, 4], "score": 0.5, "rbox": TURNED, "tile": [0, 0, 9, 9]}
    row |= {"segmentation": [TRIANGLE]} if geometry == "mask" else {}
    path = write(tmp_path / "found.json", document(row, row | change, row))
    with pytest.raises(InputError, match=f"annotation 2: .*{cause}"):
        read_candidates(path, geometry=geometry)


@pytest.mark.parametrize("name", [*OUTPUTS, "labels"])
@pytest.mark.parametrize("geometry", ["rotated", "mask"])
def test_shapes_come_back_from_every_writer(tmp_path, name, geometry):
    shape = (
        {"rbox": [99, 80, 60, 20, 0.3]} if geometry == "rotated" else {"segmentation": [TRIANGLE]}
    )
    found = read_candidates(
        write(tmp_path / "in.json", document(shape | {"score": 0.5})), geometry=geometry
    )
    write_boxes(tmp_path / name, found)
    back = read_candidates(tmp_path / name, geometry=geometry)
    if geometry == "mask":
        assert np.array_equal(back.shapes.dense(0), PIXELS)
    else:
        np.testing.assert_allclose(back.shapes, [shape["rbox"]])


def further_rows():
    rows = results()[::-1]
    for number, row in enumerate(rows):
        row |= {
            "tile": [0, 100 * number, 256, 400],
            "keypoints": [10.5 + number, 20, 2, 0, 0, 0],
            "segmentation": {"size": [3, 3], "counts": "45"} if number else [TRIANGLE, TRIANGLE],
            "track_id": 7 + number,
            "best": number == 1,
            "text": ["=1+1", "007", 'a, "b"\nc'][number],
            "attributes": {"colour": "rot", "parts": [number]},
        }
    rows[1] |= {"only here": 1.5, "rbox": TURNED}
    return rows


@pytest.mark.parametrize("name", OUTPUTS)
def test_every_field_follows_its_row(tmp_path, name):
    rows = further_rows()
    write_boxes(tmp_path / name, read_candidates(write(tmp_path / "in.json", rows)))
    back = read_candidates(tmp_path / name)
    assert (back.columns["tile"].dtype, back.columns["keypoints"].shape) == (float, (3, 2, 3))
    write_boxes(tmp_path / "out.json", back.select([0, 2]), "coco-results")
    assert json.loads((tmp_path / "out.json").read_text()) == [rows[0], rows[2]]
    assert back.columns["only here"].tolist() == [None, 1.5, None]
    assert back.columns["rbox"][1].tolist() == TURNED


def test_apply_keeps_fields_and_yolo_text_says_what_it_cannot_hold(cli, tmp_path):
    rows = further_rows()
    twin = rows[0] | {"score": 0.1, "track_id": 99}
    arguments = ("apply", write(tmp_path / "in.json", [twin, *rows]), "--method", "hard", "-o")
    cli(*arguments, tmp_path / "out.json")
    kept = json.loads((tmp_path / "out.json").read_text())
    assert sorted(kept, key=lambda row: row["track_id"]) == rows
    outcome = cli(*arguments, tmp_path / "labels", "--index", write(tmp_path / "t.json", coco()))
    assert "YOLO text can't hold 'attributes', 'best'" in outcome.err
    back = read_candidates(tmp_path / "labels")
    assert back.columns["track_id"].tolist() == [9, 8, 7]
    np.testing.assert_allclose(back.columns["keypoints"][:, 0, 0], [12.5, 11.5, 10.5])


def test_fields_that_begin_far_into_a_file_or_in_one_of_two(tmp_path):
    rows = results()[:1] * 6000 + [results()[0] | {"late": 1}]
    found = read_candidates(write(tmp_path / "a.json", rows))
    assert found.columns["late"].tolist() == [None] * 6000 + [1]
    merged, _ = merge([read_candidates(write(tmp_path / "b.json", rows[:1])), found])
    assert merged.columns["late"].tolist() == [None] * 6001 + [1]


def test_a_field_never_passes_for_one_of_ours(tmp_path):
    rows = [results()[0] | {"class": "x", "angle": 33, "tile": "b3", "xmin": 1}]
    write_boxes(tmp_path / "x.csv", read_candidates(write(tmp_path / "in.json", rows)))
    back = read_candidates(tmp_path / "x.csv")
    assert listed(back) == [("1", "1", (10, 20, 50, 60.5))]
    assert {*back.columns} == {"other_class", "other_angle", "other_tile", "other_xmin"}


def test_yolo_text_refuses_masks_of_pixels(tmp_path):
    row = {"score": 0.5, "segmentation": {"size": [200, 400], "counts": runs(PIXELS.T)}}
    found = read_candidates(write(tmp_path / "in.json", document(row)), geometry="mask")
    with pytest.raises(InputError, match="only as one polygon"):
        write_boxes(tmp_path / "labels", found)


def test_polygons_go_from_yolo_text_to_yolo_text(tmp_path):
    text = "0 0.1 0.1 0.5 0.1 0.3 0.4 0.9\n0 0.1 0.1 0.5 0.1 0.5 0.4 0.2 0.3 0.8\n"
    found = read_candidates(write(picture(tmp_path) / "a.txt", text))
    write_boxes(tmp_path / "out", found)
    assert (tmp_path / "out" / "a.txt").read_text() == text


def test_arrays_of_shapes_in_npz(tmp_path):
    np.savez(tmp_path / "a.npz", boxes=[TURNED], scores=[0.5], tiles=[[0, 0, 256, 256]], k=[[1, 2]])
    with pytest.raises(InputError, match="--geometry rotated"):
        read_candidates(tmp_path / "a.npz")
    found = read_candidates(tmp_path / "a.npz", geometry="rotated")
    assert (found.shapes.tolist(), {*found.columns}) == ([TURNED], {"tile", "k"})
    np.savez(tmp_path / "a.npz", boxes=[[0, 0, 9, 9]], scores=[0.5], masks=[PIXELS])
    found = read_candidates(tmp_path / "a.npz", geometry="mask")
    assert np.array_equal(found.shapes.dense(0), PIXELS)


def test_shapes_are_scaled_with_their_picture(tmp_path):
    row = {"rbox": TURNED, "segmentation": [TRIANGLE], "keypoints": [4, 6, 2], "area": 8}
    path = write(picture(tmp_path, (800, 400)) / "t.json", document(row))
    columns = read_truth(path, size_mismatch="scale").columns
    np.testing.assert_allclose(columns["rbox"], [[200, 200, 200, 40, math.pi / 2]])
    np.testing.assert_allclose(columns["segmentation"], 2 * np.array([[TRIANGLE]]))
    assert (columns["keypoints"].tolist(), columns["area"].tolist()) == ([[[8, 12, 2]]], [32])


def test_angles_in_degrees_are_refused(tmp_path):
    rows = [{"rbox": [50, 50, 20, 10, angle], "score": 0.5} for angle in (0, 3, 45)]
    with pytest.raises(InputError, match=r"annotation 3: the angle 45 .* degrees"):
        read_candidates(write(tmp_path / "found.json", document(*rows)), geometry="rotated")


def test_an_empty_mask_is_no_target_and_a_crowd_needs_no_rotation(tmp_path):
    empty = {"bbox": [1, 2, 3, 4], "segmentation": {"size": [200, 400], "counts": [80_000]}}
    path = write(tmp_path / "t.json", document({"segmentation": [TRIANGLE]}, empty))
    truth = read_truth(path, geometry="mask")
    assert (len(truth.labels), truth.empty_boxes) == (1, 1)
    with pytest.raises(InputError, match="annotation 2: a mask of pixels has no rotation"):
        read_truth(path, geometry="rotated")
    write(path, document({"segmentation": [TRIANGLE]}, empty | {"iscrowd": 1}))
    assert read_truth(path, geometry="rotated").shapes[1].tolist() == [2.5, 4, 3, 4, 0]


def test_corners_follow_their_rotated_box_and_masks_give_their_pictures_size(tmp_path):
    row = {"image_id": 1, "category_id": 1, "score": 0.5, "rbox": [5, 5, 4, 2, 0]}
    path = write(tmp_path / "found.json", [row | {"segmentation": [[3, 4, 7, 4, 7, 6, 3, 6]]}])
    found = read_candidates(path, geometry="rotated")
    found.shapes[:, 0] += 10
    write_boxes(out := tmp_path / "moved.json", found)
    assert json.loads(out.read_text())[0]["segmentation"] == [[13, 4, 17, 4, 17, 6, 13, 6]]
    write(path, [row | {"segmentation": {"size": [20, 30], "counts": [0, 600]}}])
    (sized,) = read_candidates(path, geometry="mask").pictures
    assert (sized.height, sized.width) == (20, 30)


def test_label_studios_classes_and_pictures_are_never_made_up(tmp_path):
    def read(*changes):
        (task,) = label_studio(x=1, y=1, width=5, height=5)
        (region,) = task["annotations"][0]["result"]
        del region["value"]["labels"]
        task["data"]["other"] = "b.png"
        task["annotations"][0]["result"] = [
            region | {"to_name": to_name, "value": region["value"] | value}
            for to_name, value in changes
        ]
        return read_truth(write(tmp_path / "t.json", [task]))

    truth = read(("other", {"choices": ["dog"]}))
    assert (truth.class_names, truth.pictures[0].name) == ({0: "dog"}, "b.png")
    with pytest.raises(InputError, match="region 1: the region has no label"):
        read(("image", {"rectanglelabels": []}))
    with pytest.raises(InputError, match="task 1: it has boxes on several pictures"):
        read(("image", {"labels": ["cat"]}), ("other", {"labels": ["cat"]}))
