"""Reading and writing truth and candidates, and making the two meet."""

from boxsieve.formats.names import read_names
from boxsieve.formats.pair import read_pair
from boxsieve.formats.pairing.align import align
from boxsieve.formats.pairing.merge import merge
from boxsieve.formats.read import read_candidates, read_truth
from boxsieve.formats.table import spreadsheet_text
from boxsieve.formats.write import write_boxes

__all__ = [
    "align",
    "merge",
    "read_candidates",
    "read_names",
    "read_pair",
    "read_truth",
    "spreadsheet_text",
    "write_boxes",
]
