"""16-bit pictures of one set are read at one depth."""

import struct
import zlib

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


def test_grey_with_alpha_keeps_its_low_byte(tmp_path):
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 1, 16, 4, 0, 0, 0))
    line = chunk(b"IDAT", zlib.compress(struct.pack(">B4H", 0, 4095, 65535, 1365, 0)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + line + chunk(b"IEND", b""))
    assert read_picture(tmp_path / "a.png", alpha=True).tolist() == [[[255] * 4, [85, 85, 85, 0]]]
