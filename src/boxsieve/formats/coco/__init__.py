"""COCO JSON: whole files with tables of images and categories, and bare lists of results."""

from boxsieve.formats.coco.read import check_not_corners, read_coco
from boxsieve.formats.coco.tables import decode_index, encode_tables, read_index
from boxsieve.formats.coco.write import write_coco, write_results

__all__ = [
    "check_not_corners",
    "decode_index",
    "encode_tables",
    "read_coco",
    "read_index",
    "write_coco",
    "write_results",
]
