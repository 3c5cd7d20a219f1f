"""``boxsieve synth`` on one worker, beside merely recoding its JPEG files."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from files import cost_row, measure
from scenes import Sources
from timing import Row

COUNT = 1500
RECODE = """
import sys, pathlib, cv2
from boxsieve.synth.writer import JPEG_QUALITY
cv2.setNumThreads(1)
for path in list(pathlib.Path(sys.argv[1]).glob("images/*/*.jpg")):
    cv2.imwrite(f"{path}.jpg", cv2.imread(str(path)), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
"""


def rows(sources: Sources) -> Iterator[Row]:
    if not sources.data or not sources.is_shared("insulators"):
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder, examples = Path(scratch, "pictures"), sources.files("insulators", "examples")[1]
        options = "--backgrounds", sources.data / "backgrounds", "--workers=1", f"--count={COUNT}"
        ours = measure("-m", "boxsieve", "synth", examples, *options, "-o", folder)
        theirs = measure("-c", RECODE, folder)
    yield cost_row(f"{COUNT:,} pictures of 640 pixels", ours, "recoding them with OpenCV", theirs)
