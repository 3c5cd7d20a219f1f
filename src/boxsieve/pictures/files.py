"""Picture files, as cameras and phones write them, to and from 8-bit RGB arrays."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.output import PathLike, whole_file
from boxsieve.pictures.ahead import ahead
from boxsieve.pictures.names import READ_SUFFIXES, SUFFIXES

MAX_PIXELS = 160_000_000
WRITTEN_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
FORMATS = (*WRITTEN_FORMATS, "AVIF", "JPEG2000", "GIF", "DIB")
SENSOR_BITS = (8, 10, 12, 14, 16)

_HOT_PIXELS = 1e-5
_DEPTH_SAMPLE = 64

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
_DEEP_COLOUR = ("RGB;16", "RGBA;16", "RGBX;16", "LA;16")
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Header(NamedTuple):
    """A picture's size once it is upright, and the EXIF orientation that makes it so."""

    width: int
    height: int
    orientation: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def read_picture(
    path: PathLike, *, alpha: bool = False, bits: int | None = None
) -> NDArray[np.uint8]:
    """Read a picture as ``(H, W, 3)`` RGB, turned upright as its EXIF data says.

    Args:
        path: A JPEG, PNG, BMP, TIFF, WebP, AVIF, JPEG 2000, GIF or PNM file, of 8 or 16 bits.
        alpha: Give ``(H, W, 4)``, opaque where the file has no alpha channel.
        bits: How many bits of a 16-bit file the sensor fills. By default, the fewest of 8, 10,
            12, 14 and 16 that hold this picture, hot pixels aside. For pictures that belong
            together, give all of them their :func:`sensor_bits`.
    """
    with _open(path) as image:
        turn = _UPRIGHT.get(_orientation(image))
        upright: Image.Image = image
        if (deep := _deep_values(image, path)) is not None:
            pixels = _to_8_bits(deep, bits or _bits_for(deep))
            if image.mode == "RGBA":
                pixels = np.dstack([pixels, image.getchannel("A")])
            upright = Image.fromarray(pixels)
        if turn is not None:
            upright = upright.transpose(turn)
        if alpha:
            return np.array(upright.convert("RGBA"))
        return np.array(upright if upright.mode == "RGB" else upright.convert("RGB"))


def picture_size(path: PathLike) -> tuple[int, int]:
    """The width and height that :func:`read_picture` would give, from the file's header alone."""
    return read_header(path).size


def read_header(path: PathLike) -> Header:
    with _open(path) as image:
        orientation = _orientation(image)
        width, height = image.size[::-1] if orientation in SIDEWAYS else image.size
        return Header(width, height, orientation)


def has_pages(path: Path) -> bool:
    """Whether a TIFF or a GIF holds further pictures, which are never read."""
    if path.suffix.lower() not in (".tif", ".tiff", ".gif"):
        return False
    with _open(path) as image:
        return bool(getattr(image, "is_animated", False))


def sensor_bits(paths: Sequence[PathLike], *, sample: bool = False) -> int | None:
    """The one ``bits`` for :func:`read_picture` that holds all these pictures.

    It is None if all have 8 bits, and 1 for floats that go up to 1.

    Args:
        sample: Look at no more than 64 of them, evenly spread.
    """

    def bits_of(path: PathLike) -> int:
        with _open(path) as image:
            return 0 if (deep := _deep_values(image, path)) is None else _bits_for(deep)

    chosen = paths[:: len(paths) // _DEPTH_SAMPLE + 1] if sample else paths
    return max(ahead(bits_of, chosen), default=0) or None


def picture_loader(pictures: Sequence[Picture]) -> Callable[[Picture], NDArray[np.uint8]]:
    """:func:`load_picture` for one set, whose 16-bit files get one depth, found from a sample."""

    @cache
    def bits() -> int | None:
        return sensor_bits([picture.path for picture in pictures if picture.path], sample=True)

    def load(picture: Picture) -> NDArray[np.uint8]:
        if picture.path:
            with _open(picture.path) as image:
                picture = replace(picture, bits=bits()) if _is_deep(image) else picture
        return load_picture(picture)

    return load


def load_picture(picture: Picture, *, alpha: bool = False) -> NDArray[np.uint8]:
    """Read the file of a picture in a set of boxes, and check that the boxes were made for it."""
    if picture.path is None and picture.name is None:
        raise InputError(
            f"picture {picture.id!r} has no file: give the folder with --images, and with --index "
            "a COCO file that turns image ids into file names"
        )
    if picture.path is None:
        raise InputError(f"{picture.name}: picture not found; give its folder with --images")
    pixels = read_picture(picture.path, alpha=alpha, bits=picture.bits)
    height, width = pixels.shape[:2]
    if picture.width and picture.height and (picture.width, picture.height) != (width, height):
        raise InputError(
            f"{picture.path}: the picture is {width} × {height}, but its boxes were made for "
            f"{picture.width} × {picture.height}; was it resized or rotated since?"
        )
    return pixels


def save_picture(path: PathLike, image: NDArray[np.uint8]) -> None:
    """Write a picture in the format that the suffix names."""
    if Image.registered_extensions().get(Path(path).suffix.lower()) not in WRITTEN_FORMATS:
        raise InputError(f"{path}: a picture's name must end in .png, .jpg, .bmp, .tif or .webp")
    quality = {"quality": 92} if Path(path).suffix.lower() in (".jpg", ".jpeg", ".webp") else {}
    with whole_file(path) as temporary:
        Image.fromarray(image).save(temporary, None, **quality)


@contextmanager
def _open(path: PathLike) -> Iterator[Any]:
    too_large = f"{path}: the picture is over the limit of {MAX_PIXELS:,} pixels"
    suffix = Path(path).suffix[1:].lower()
    if suffix in SUFFIXES and suffix not in READ_SUFFIXES:
        raise InputError(f"{path}: {suffix.upper()} pictures can't be read; convert them to PNG")
    with Path(path).open("rb") as file:
        try:
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
        except InputError:
            raise
        except Image.DecompressionBombError:
            raise InputError(too_large) from None
        except UnidentifiedImageError:
            raise InputError(f"{path}: not a JPEG, PNG or other known picture") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{path}: the picture is damaged ({error})") from None


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and would decode a whole PNG to look for trailing EXIF data.
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _deep_values(image: Any, path: PathLike) -> NDArray[Any] | None:
    """The grey or RGB values of a picture that has more than 8 bits."""
    if not _is_deep(image):
        return None
    if image.mode in ("RGB", "RGBA"):
        return np.asarray(image)[..., :3].astype(np.uint16) << 8 | _low_bytes(path)[..., :3]
    return np.nan_to_num(np.asarray(image), posinf=0, neginf=0)


def _is_deep(image: Any) -> bool:
    return image.mode.startswith(("F", "I")) or (
        image.format in ("PNG", "TIFF")
        and image.mode in ("RGB", "RGBA")
        and all(_raw_mode(tile)[:-1] in _DEEP_COLOUR for tile in image.tile)
    )


def _low_bytes(path: PathLike) -> NDArray[np.uint8]:
    """Pillow keeps the high byte of 16-bit colour, which leaves 12-bit data almost black.

    Decoding again in the other byte order gives the low byte.
    """
    with _open(path) as image:
        if _raw_mode(image.tile[0]) == "LA;16B":  # a PNG, whose four bytes are read as they lie
            image.tile[0] = image.tile[0]._replace(args="RGBA")
            return np.asarray(image)[..., [1, 1, 1]]
        for position, tile in enumerate(image.tile):
            mode = _raw_mode(tile)[:-1] + _OTHER_BYTE_ORDER[_raw_mode(tile)[-1]]
            args = mode if isinstance(tile.args, str) else (mode, *tile.args[1:])
            image.tile[position] = tile._replace(args=args)
        return np.asarray(image)


def _bits_for(values: NDArray[Any]) -> int:
    """A few hot pixels, which every sensor has, would otherwise darken all the others."""
    spared = int(np.ceil(_HOT_PIXELS * values.size)) * values[0, 0].size if values.size > 8 else 0
    for bits in (1,) * (values.dtype.kind == "f") + SENSOR_BITS:
        if np.count_nonzero(values > 2**bits - 1) <= spared:
            return bits
    return int(values.max()).bit_length()


def _to_8_bits(values: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    values = values.astype(np.float32)
    values *= 255 / (2.0**bits - 1)
    return np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)
