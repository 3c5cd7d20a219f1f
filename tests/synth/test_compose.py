"""Labels against pixels: targets are pure red or green, and nothing else has either colour."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from boxsieve.boxes.sets import Picture, Truth
from boxsieve.synth.canvas import Canvas, Light
from boxsieve.synth.compose import Composer, _overlay
from boxsieve.synth.cutouts import read_cutouts
from boxsieve.synth.sources import Backgrounds, Examples, mirror_to_square
from boxsieve.synth.variation import Variation

UNLIT = dict.fromkeys(("blur", "brightness", "contrast", "colour", "blend", "texture"), 0)
GEOMETRY = Variation(pastes=(1, 1), rotation=180, **UNLIT)
SIDE = 160


@pytest.fixture
def backgrounds(tmp_path):
    (tmp_path / "backgrounds").mkdir()
    Image.new("RGB", (90, 60), (0, 0, 200)).save(tmp_path / "backgrounds/blue.png")
    return Backgrounds(tmp_path / "backgrounds", SIDE)


def cutouts(folder, kind):
    """A red and a green target, as classes 0 and 1."""
    for name, colour in (("a", (255, 0, 0)), ("b", (0, 255, 0))):
        (folder / "cutouts" / name).mkdir(parents=True)
        image = Image.new("RGB", (50, 24), colour)
        if kind == "alpha":
            image = Image.new("RGBA", (70, 50), (255, 255, 255, 0))
            ImageDraw.Draw(image).polygon([(8, 6), (60, 6), (60, 20), (25, 40), (8, 40)], colour)
        image.save(folder / "cutouts" / name / "one.png")
    return read_cutouts(folder / "cutouts")


def photograph(folder, ignore=False):
    """A large blue picture with a red ellipse off its centre."""
    image = Image.new("RGB", (500, 300), (0, 0, 90))
    ImageDraw.Draw(image).ellipse((300, 80, 359, 115), (255, 0, 0))
    image.save(folder / "photograph.png")
    return Truth(
        pictures=[Picture(1, path=folder / "photograph.png")],
        offsets=np.array([0, 1]),
        boxes=np.array([[300.0, 80, 360, 116]]),
        labels=np.array([0]),
        ignore=np.array([ignore]),
        class_names={},
    )


def painted_box(pixels, channel):
    ys, xs = np.nonzero(pixels[..., channel] > 127)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@pytest.mark.parametrize("kind", ["alpha", "opaque", "photograph"])
@pytest.mark.parametrize("scale", [0.45, 1.3])
def test_a_label_is_the_bounds_of_the_pasted_pixels(tmp_path, backgrounds, kind, scale):
    truth = photograph(tmp_path) if kind == "photograph" else cutouts(tmp_path, kind)
    composer = Composer(Examples(truth, scale), backgrounds, SIDE, GEOMETRY)
    errors = []
    for sample in map(composer, range(200)):
        if len(sample.labels):
            errors.append(sample.boxes[0] - painted_box(sample.pixels, sample.labels[0]))
        elif not len(sample.unsure):
            assert (sample.pixels[..., :2] > 127).sum() < 0.2 * 60 * 36 * (1.4 * scale) ** 2
    assert len(errors) > 80
    assert np.abs(errors).max() < 2.1  # a sharp corner's tip covers less than half a pixel
    centre_errors = np.mean(errors, axis=0).reshape(2, 2).mean(axis=0)
    assert np.abs(centre_errors).max() < 0.15


def test_close_ups_are_labelled_too(tmp_path, backgrounds):
    variation = replace(GEOMETRY, pastes=(4, 4))
    composer = Composer(Examples(photograph(tmp_path), 0.6), backgrounds, SIDE, variation)
    labelled = red = stray = 0
    for sample in map(composer, range(80)):  # a quarter of them are bare
        is_red = sample.pixels[..., 0] > 127
        red += is_red.sum()
        for x1, y1, x2, y2 in np.rint(sample.boxes).astype(int):
            assert is_red[y1:y2, x1:x2].mean() > 0.35
        for x1, y1, x2, y2 in np.rint([*sample.boxes, *sample.unsure]).astype(int):
            is_red[y1:y2, x1:x2] = False
        labelled, stray = labelled + len(sample.boxes), stray + is_red.sum()
    assert labelled > 2 * 60
    assert stray < 0.01 * red


def test_the_background_shows_in_some_pictures_though_examples_would_hide_it(tmp_path, backgrounds):
    def bare(truth):
        samples = map(Composer(Examples(truth), backgrounds, SIDE, GEOMETRY), range(60))
        return sum(bool((sample.pixels == (0, 0, 200)).all()) for sample in samples)

    assert 8 < bare(photograph(tmp_path)) < 25
    assert bare(cutouts(tmp_path, "alpha")) == 0


@pytest.mark.parametrize(
    ("shift", "labels", "first_box"),
    [
        (60, [0, 1], [20, 20, 70, 44]),
        (40, [0, 1], [20, 20, 60, 44]),
        (15, [1], None),
        (0, [1], None),
    ],
)
def test_a_later_paste_trims_a_label_or_takes_it(tmp_path, shift, labels, first_box):
    examples = Examples(cutouts(tmp_path, "opaque"))
    canvas = Canvas(np.zeros((SIDE, SIDE, 3), np.uint8))
    for position, x in enumerate((20, 20 + shift)):
        canvas.paste(
            examples.get(position, 1), np.array([[1.0, 0, x], [0, 1, 20]]), Light(np.eye(3))
        )
    sample = canvas.finish(canvas.pixels)
    assert sample.labels.tolist() == labels
    assert len(sample.unsure) == (shift == 15)
    if first_box:
        assert sample.boxes[0].tolist() == first_box == painted_box(sample.pixels, 0)


def test_an_ignore_region_never_becomes_a_label(tmp_path, backgrounds):
    composer = Composer(Examples(photograph(tmp_path, True), 0.3), backgrounds, SIDE, GEOMETRY)
    samples = [composer(index) for index in range(20)]
    assert not any(len(sample.labels) for sample in samples)
    assert any(len(sample.unsure) for sample in samples)


def test_transparent_pixels_leave_no_fringe(tmp_path, backgrounds):
    composer = Composer(Examples(cutouts(tmp_path, "alpha"), 0.6), backgrounds, SIDE, GEOMETRY)
    for sample in map(composer, range(10)):
        assert sample.pixels[..., 1 - sample.labels[0]].max() == 0


@pytest.mark.parametrize("name", ["blur", "brightness", "contrast", "colour"])
def test_light_and_blur_change_pixels_but_not_labels(tmp_path, backgrounds, name):
    examples = Examples(cutouts(tmp_path, "alpha"))
    plain = Composer(examples, backgrounds, SIDE, GEOMETRY)
    varied = Composer(examples, backgrounds, SIDE, replace(GEOMETRY, **{name: 0.9}))
    assert all(np.array_equal(plain(i).boxes, varied(i).boxes) for i in range(20))
    assert any((plain(i).pixels != varied(i).pixels).any() for i in range(20))


def test_a_blend_lays_box_on_box_within_a_class_and_keeps_the_outline(tmp_path, backgrounds):
    for name, size, colour in (
        ("a/wide", (60, 20), (200, 0, 0)),
        ("a/tall", (16, 40), (100, 0, 0)),
        ("b/other", (30, 30), (0, 255, 0)),
    ):
        (tmp_path / "parts" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(tmp_path / "parts" / f"{name}.png")
    variation = replace(GEOMETRY, rotation=0, blend=1)
    composer = Composer(Examples(read_cutouts(tmp_path / "parts")), backgrounds, SIDE, variation)
    shades = []
    for sample in map(composer, range(60)):
        (label,), (box,) = sample.labels, sample.boxes
        assert sample.pixels[..., 1 - label].max() == 0
        assert np.abs(painted_box(255 * (sample.pixels[..., 2:] < 100), 0) - box).max() < 1
        x1, y1, x2, y2 = np.rint(box).astype(int)
        inside = sample.pixels[y1 + 5 : y2 - 5, x1 + 5 : x2 - 5, 0]
        shades += inside.ravel().tolist()[:1]
        assert not inside.size or np.ptp(inside) < 3
    assert sum(115 < shade < 185 for shade in shades) > 10


def test_a_texture_is_no_stronger_than_the_pictures_own_detail():
    rng = np.random.default_rng(0)
    faint = rng.integers(120, 130, (64, 64, 3), dtype=np.uint8)
    harsh = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    added = _overlay(faint, harsh, 0.5) - faint.astype(float)
    assert added.std() == pytest.approx(0.5 * faint.std(), rel=0.1)
    assert abs(added.mean()) < 0.1


@pytest.mark.parametrize(("matching", "shade"), [(1, 60), (1.5, 90), (3, 120)])
def test_a_paste_takes_the_brightness_of_its_place_up_to_a_limit(tmp_path, matching, shade):
    Image.new("RGB", (20, 20), (60, 60, 60)).save(tmp_path / "dark.png")
    canvas = Canvas(np.full((SIDE, SIDE, 3), 120, np.uint8))
    example = Examples(read_cutouts(tmp_path)).get(0, 1)
    canvas.paste(example, np.eye(2, 3), Light(np.eye(3), matching=matching))
    assert (canvas.pixels[:20, :20] == shade).all()


@pytest.mark.parametrize(
    ("sizes", "labels", "stretch", "reshape"),
    [
        ([(30, 10), (60, 20), (10, 30)], [0, 0, 0], 0.15, 0.65),
        ([(30, 10), (60, 20), (9, 9), (9, 9)], [0, 0, 1, 1], 0.15, 0),
        ([(30, 10), (10, 10)], [0, 1], 0.15, 0),
        ([(30, 10), (26, 10)], [0, 0], 0.24, 0),
        ([(30, 10), (10, 10)], [0, 0], 0.4, 0.65),
    ],
)
def test_examples_are_altered_as_much_as_their_class_varies(sizes, labels, stretch, reshape):
    truth = Truth(
        pictures=[Picture(1)],
        offsets=np.array([0, len(sizes)]),
        boxes=np.array([(0.0, 0, *size) for size in sizes]),
        labels=np.array(labels),
        ignore=np.zeros(len(sizes), bool),
        class_names={},
    )
    assert Variation().resolved(truth) == Variation(stretch=stretch, reshape=reshape)
    assert Variation(stretch=0, reshape=1).resolved(truth) == Variation(stretch=0, reshape=1)
    assert Variation(reshape=1, blend=1, texture=1).resolved(None) == Variation(
        stretch=0.15, reshape=0
    )


@pytest.mark.parametrize(("flips", "images"), [("none", 1), ("horizontal", 2), ("both", 4)])
def test_flips(tmp_path, backgrounds, flips, images):
    variation = replace(GEOMETRY, rotation=0, flips=flips)
    composer = Composer(Examples(cutouts(tmp_path, "alpha")), backgrounds, SIDE, variation)
    heavy_corners = set()
    for sample in map(composer, range(40)):
        ys, xs = np.nonzero(sample.pixels[..., sample.labels[0]] > 127)
        x, y = sample.boxes[0].reshape(2, 2).mean(axis=0)
        heavy_corners.add((xs.mean() < x, ys.mean() < y))
    assert len(heavy_corners) == images


def test_a_picture_depends_on_seed_and_index_alone(tmp_path, backgrounds):
    truth = cutouts(tmp_path, "alpha")
    first, second, other = (
        Composer(Examples(truth), backgrounds, SIDE, Variation(), seed) for seed in (1, 1, 2)
    )
    forwards = [first(index).pixels for index in range(8)]
    assert np.array_equal(forwards[::-1], [second(index).pixels for index in reversed(range(8))])
    assert not np.array_equal(forwards[0], other(0).pixels)


@pytest.mark.parametrize("shape", [(12, 40), (40, 26)])
def test_backgrounds_are_squared_by_mirroring(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    margins = [((40 - length) // 2,) * 2 for length in shape]
    assert np.array_equal(
        mirror_to_square(pixels, 40), np.pad(pixels, [*margins, (0, 0)], "symmetric")
    )


def test_an_ignore_region_is_cut_out_for_a_written_set(tmp_path, backgrounds):
    examples = Examples(photograph(tmp_path, True), 0.3, hides_ignored=True)
    composer = Composer(examples, backgrounds, SIDE, GEOMETRY)
    assert max(composer(index).pixels[..., 0].max() for index in range(20)) < 30


def test_a_label_keeps_a_part_that_shrinks_to_less_than_a_pixel(tmp_path, backgrounds):
    pin = Image.new("RGBA", (900, 120))
    ImageDraw.Draw(pin).rectangle((0, 0, 119, 119), "red")
    ImageDraw.Draw(pin).rectangle((0, 57, 899, 62), "red")
    (tmp_path / "pins").mkdir()
    pin.save(tmp_path / "pins" / "pin.png")
    (outline,) = Examples(read_cutouts(tmp_path / "pins"), 0.05).get(0, 1).outlines
    np.testing.assert_allclose(np.ptp(outline, axis=0), [45, 6])
