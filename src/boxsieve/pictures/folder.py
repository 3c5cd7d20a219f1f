"""The picture files in a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.manifest import hash_of, read_manifest
from boxsieve.output import PathLike
from boxsieve.pictures.names import SUFFIXES

DRAWN_MARK = ".boxsieve-drawn"  # in a folder whose recorded files are copies with boxes drawn


def list_files(folder: PathLike, suffixes: Collection[str], *, deep: bool = True) -> list[Path]:
    """The files with these suffixes (lower case, no dot), sorted.

    Hidden files are left out, and so are drawn copies in the folders under it.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    found = []
    visited = set()
    drawn: dict[Path, str | None] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(n for n in folders if deep and not n.startswith((".", "__MACOSX")))
        if DRAWN_MARK in files and len(visited) > 1 and not SUFFIXES.isdisjoint(suffixes):
            drawn |= {Path(parent, name): h for name, h in read_manifest(Path(parent)).items()}
        found += [
            Path(parent, name)
            for name in sorted(files)
            if not name.startswith(".") and name.rpartition(".")[2].lower() in suffixes
        ]
    return (
        [path for path in found if path not in drawn or drawn[path] != hash_of(path)]
        if drawn
        else found
    )


def list_pictures(folder: PathLike, *, deep: bool = True) -> list[Path]:
    """The pictures in a folder and, if ``deep``, in the folders under it."""
    return list_files(folder, SUFFIXES, deep=deep)
