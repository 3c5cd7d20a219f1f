import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import label_files as scene
import numpy as np
import pytest
from label_files import write

from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_truth, write_boxes

UNDER_A_MEMORY_CAP = """
import resource, sys
from boxsieve.errors import InputError
from boxsieve.formats import read_candidates, read_truth
from boxsieve.pictures import read_picture

with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
readers = {"png": read_picture, "xml": read_truth, "yaml": read_truth}
for path in sys.argv[1:]:
    try:
        readers.get(path.rpartition(".")[2], read_candidates)(path)
    except InputError as error:
        print(error)
"""


def huge_png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"\0" * 99))


def npz(boxes, padding):
    header, archive = io.BytesIO(), io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (boxes, 4)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("boxes.npy", header.getvalue() + bytes(padding))
        packed.writestr("scores.npy", header.getvalue())
    return archive.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set the Linux way")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    spaces = gzip.compress(b" " * 2**22) * 1000
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
    aliases = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(10))
    cases = {
        "a.json.gz": (gzip.compress(b"[") + spaces, "200 times its size"),
        "b.csv.gz": (spaces, "a line is over the limit"),
        "c.xml": (f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e10;</a>', "declares entities"),
        "d.png": (huge_png(), "160,000,000 pixels"),
        "e.npz": (npz(2**21, 2**26), "200 times its size"),
        "f.npz": (npz(10**9, 0), "cut short"),
        "g.yaml": (f"a0: &a0 x\n{aliases}names: *a10\n", "'names' must be a list of names"),
        "h.json": ('{"info":' + "[" * 200_000, "nested too deeply"),
    }
    paths = [write(tmp_path / name, content) for name, (content, _) in cases.items()]
    run = subprocess.run(
        [sys.executable, "-W", "ignore:Image size", "-c", UNDER_A_MEMORY_CAP, *paths],
        capture_output=True,
        text=True,
    )
    assert run.stderr == ""
    for line, (name, (_, cause)) in zip(run.stdout.splitlines(), cases.items(), strict=True):
        assert name in line
        assert cause in line


def whole_files(root):
    found = read_candidates(write(root / "whole.json", scene.coco(scored=True)))
    write_boxes(root / "whole.npz", found)
    return {
        "results.json": (json.dumps(scene.results()).encode(), read_candidates),
        "results.json.gz": (gzip.compress(json.dumps(scene.results()).encode()), read_candidates),
        "found.npz": ((root / "whole.npz").read_bytes(), read_candidates),
        "truth.json": (json.dumps(scene.coco()).encode(), read_truth),
        "a.xml": (scene.voc_text("a.jpg").encode(), read_truth),
        "a.json": ((scene.labelme(root / "labelme") / "a.json").read_bytes(), read_truth),
    }


def test_a_file_cut_anywhere_is_refused_in_one_line(tmp_path):
    for name, (content, read) in whole_files(tmp_path).items():
        for end in range(0, len(content), len(content) // 40):
            with pytest.raises(InputError, match=name) as refusal:
                read(write(tmp_path / name, content[:end]))
            assert "\n" not in str(refusal.value)


def test_damage_never_raises_anything_but_an_input_error(tmp_path):
    files = whole_files(tmp_path) | {
        "found.csv": (scene.csv_text(scored=True).encode(), read_candidates),
        "a.txt": (b"0 0.5 0.5 0.2 0.1\n1 0.4 0.45 0.6 0.5 0.5 0.55\n", read_truth),
    }
    scene.pictures(tmp_path)
    rng = np.random.default_rng(0)
    for name, (content, read) in files.items():
        refused = 0
        for _ in range(80):
            damaged = np.frombuffer(content, np.uint8).copy()
            damaged[rng.integers(len(content), size=2)] = rng.choice(list(b'\0\n ",-09e[{<\xff'), 2)
            try:
                assert np.isfinite(read(write(tmp_path / name, damaged.tobytes())).boxes).all()
            except InputError:
                refused += 1
        assert refused
