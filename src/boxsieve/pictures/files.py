"""Picture files, as cameras and phones write them, to and from 8-bit RGB arrays."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError
from boxsieve.output import PathLike, whole_file

MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
SENSOR_BITS = (8, 10, 12, 14, 16)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def read_picture(
    path: PathLike, *, alpha: bool = False, bits: int | None = None
) -> NDArray[np.uint8]:
    """Read a picture as ``(H, W, 3)`` RGB, turned upright as its EXIF data says.

    Args:
        path: A JPEG, PNG, BMP, TIFF, WebP or PNM file: grey, palette or colour, 8 or 16 bits.
        alpha: Give ``(H, W, 4)``, opaque where the file has no alpha channel.
        bits: How many bits of a 16-bit file the sensor fills. By default, the fewest of 8, 10,
            12, 14 and 16 that hold the picture's brightest value.
    """
    with _open(path) as image:
        turn = _UPRIGHT.get(_orientation(image))
        upright: Image.Image = image
        if image.mode == "F" or image.mode.startswith("I"):
            upright = Image.fromarray(_to_8_bits(np.asarray(image), bits))
        elif _is_deep_colour(image):
            pixels = np.array(image)
            deep = pixels[..., :3].astype(np.uint16) << 8 | _low_bytes(path)[..., :3]
            pixels[..., :3] = _to_8_bits(deep, bits)
            upright = Image.fromarray(pixels)
        if turn is not None:
            upright = upright.transpose(turn)
        if alpha:
            return np.array(upright.convert("RGBA"))
        return np.array(upright if upright.mode == "RGB" else upright.convert("RGB"))


def picture_size(path: PathLike) -> tuple[int, int]:
    """The width and height that :func:`read_picture` would give, from the file's header alone."""
    with _open(path) as image:
        width, height = image.size
        return (height, width) if _orientation(image) in _SIDEWAYS else (width, height)


def load_picture(picture: Picture, *, alpha: bool = False) -> NDArray[np.uint8]:
    """Read the file of a picture in a set of boxes, and check that the boxes were made for it."""
    if picture.path is None and picture.name is None:
        raise InputError(
            f"picture {picture.id!r} has no file: give the folder with --images, and with --index "
            "a COCO file that turns image ids into file names"
        )
    if picture.path is None:
        raise InputError(f"{picture.name}: picture not found; give its folder with --images")
    pixels = read_picture(picture.path, alpha=alpha)
    height, width = pixels.shape[:2]
    if picture.width and picture.height and (picture.width, picture.height) != (width, height):
        raise InputError(
            f"{picture.path}: the picture is {width} × {height}, but its boxes were made for "
            f"{picture.width} × {picture.height}; was it resized or rotated since?"
        )
    return pixels


def save_picture(path: PathLike, image: NDArray[np.uint8]) -> None:
    """Write a picture in the format that the suffix names."""
    if Image.registered_extensions().get(Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in .png, .jpg, .bmp, .tif or .webp")
    quality = {"quality": 92} if Path(path).suffix.lower() in (".jpg", ".jpeg", ".webp") else {}
    with whole_file(path) as temporary:
        Image.fromarray(image).save(temporary, None, **quality)


@contextmanager
def _open(path: PathLike) -> Iterator[Any]:
    too_large = f"{path}: the picture is over the limit of {MAX_PIXELS:,} pixels"
    with Path(path).open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # its own pixel limit, and odd metadata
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
            raise InputError(f"{path}: not a JPEG, PNG, BMP, TIFF, WebP or PNM picture") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{path}: the picture is damaged ({error})") from None


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and would decode a whole PNG to look for trailing EXIF data.
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _is_deep_colour(image: Any) -> bool:
    return (
        image.format in ("PNG", "TIFF")
        and image.mode in ("RGB", "RGBA")
        and all(_raw_mode(tile)[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") for tile in image.tile)
    )


def _low_bytes(path: PathLike) -> NDArray[np.uint8]:
    """Pillow keeps the high byte of 16-bit colour, which leaves 12-bit data almost black.

    Decoding again in the other byte order gives the low byte.
    """
    with _open(path) as image:
        for position, tile in enumerate(image.tile):
            mode = _raw_mode(tile)[:-1] + _OTHER_BYTE_ORDER[_raw_mode(tile)[-1]]
            args = mode if isinstance(tile.args, str) else (mode, *tile.args[1:])
            image.tile[position] = tile._replace(args=args)
        return np.asarray(image)


def _to_8_bits(values: NDArray[Any], bits: int | None) -> NDArray[np.uint8]:
    is_float = values.dtype.kind == "f"
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0, copy=False)
    brightest = float(values.max())
    if bits is not None:
        white = 2.0**bits - 1
    elif is_float and brightest <= 1:
        white = 1.0
    else:
        white = next((2.0**n - 1 for n in SENSOR_BITS if brightest < 2**n), brightest)
    values *= 255 / white
    return np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)
