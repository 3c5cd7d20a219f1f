"""16-bit pictures of one set are read at one depth."""

import numpy as np
from PIL import Image

from boxsieve.boxes.sets import Picture
from boxsieve.pictures import picture_loader, read_picture, sensor_bits


def grey(path, brightest, pixels=1):
    values = np.full((200, 400), 800, np.uint16)
    values[0, :pixels] = brightest
    Image.fromarray(values).save(path)
    return path


def test_a_hot_pixel_does_not_darken_its_picture(tmp_path):
    paths = [grey(tmp_path / f"{value}.png", value) for value in (1023, 1024, 4096)]
    assert [read_picture(path)[9, 9, 0] for path in paths] == [199] * 3


def test_a_dark_picture_is_read_at_the_depth_of_its_set(tmp_path):
    paths = [grey(tmp_path / f"{value}.png", value, 400) for value in (1023, 4000)]
    assert sensor_bits(paths) == 12
    load = picture_loader(pictures := [Picture(0, path=path) for path in paths])
    assert [load(picture)[9, 9, 0] for picture in pictures] == [50, 50]
