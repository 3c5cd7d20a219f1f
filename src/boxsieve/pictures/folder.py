"""The picture files in a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.manifest import RESULTS_MARK, Records, hash_of
from boxsieve.output import PathLike
from boxsieve.pictures.names import SUFFIXES


def list_files(folder: PathLike, suffixes: Collection[str], *, deep: bool = True) -> list[Path]:
    """The files with these suffixes (lower case, no dot), sorted.

    Hidden files are left out, and so are the drawn copies, runs and recipes in folders under it.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    found = []
    visited = set()
    marked: set[str] = set()
    records = Records()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(n for n in folders if deep and not n.startswith((".", "__MACOSX")))
        paths = [
            Path(parent, name)
            for name in sorted(files)
            if not name.startswith(".") and name.rpartition(".")[2].lower() in suffixes
        ]
        if parent in marked or (RESULTS_MARK in files and len(visited) > 1):
            marked.update(f"{parent}{os.sep}{name}" for name in folders)
            paths = [path for path in paths if (hash_of(path) or "") not in records.of(path)]
        found += paths
    return found


def list_pictures(folder: PathLike, *, deep: bool = True) -> list[Path]:
    """The pictures in a folder and, if ``deep``, in the folders under it."""
    return list_files(folder, SUFFIXES, deep=deep)
