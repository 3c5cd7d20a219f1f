"""Reading, finding and drawing on pictures."""

from boxsieve.pictures.draw import class_colour, contact_sheet, draw_boxes
from boxsieve.pictures.files import (
    load_picture,
    picture_loader,
    picture_size,
    read_picture,
    save_picture,
    sensor_bits,
)
from boxsieve.pictures.folder import list_pictures

__all__ = [
    "class_colour",
    "contact_sheet",
    "draw_boxes",
    "list_pictures",
    "load_picture",
    "picture_loader",
    "picture_size",
    "read_picture",
    "save_picture",
    "sensor_bits",
]
