"""Hashes of what boxsieve wrote, which tell its own unedited files from the user's.

A folder of outputs lists them in one hidden file. A single output carries its hash in an extended
attribute, so nothing is left beside it unless the file system lacks those.
"""

import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MANIFEST = ".boxsieve-files.json"
RESULTS_MARK = ".boxsieve-results"  # what boxsieve wrote in this folder is no label or photograph
PARTIAL = ".partial-"
_ATTRIBUTE = "user.boxsieve.sha256"

# Version 1 listed names alone, so a hash of None means "ours, but perhaps edited".
Hashes = dict[str, str | None]


def hash_of(path: str | Path) -> str | None:
    """None for anything but a plain file. Takes a string, since folders can hold millions."""
    if os.path.islink(path) or not os.path.isfile(path):  # noqa: PTH113, PTH114
        return None
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()[:32]


def read_manifest(folder: Path) -> Hashes:
    try:
        files = json.loads((folder / MANIFEST).read_bytes())["files"]
        return files if isinstance(files, dict) else dict.fromkeys(map(str, files))
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def write_manifest(folder: Path, hashes: Hashes) -> None:
    temporary = folder / partial_name(MANIFEST)
    try:
        temporary.write_text(json.dumps({"version": 2, "files": hashes}), "utf-8")
        temporary.replace(folder / MANIFEST)
    finally:
        temporary.unlink(missing_ok=True)


def record(path: Path, digest: str | None, temporary: Path) -> None:
    """Note the hash of a file that is about to move from ``temporary`` to ``path``."""
    if not _set_attribute(temporary, digest or "") or (path.parent / MANIFEST).exists():
        write_manifest(path.parent, read_manifest(path.parent) | {path.name: digest})


class Records:
    """Looks up the hashes that files were written with, reading each manifest once."""

    def __init__(self) -> None:
        self._manifests: dict[Path, Hashes] = {}

    def listed_in(self, folder: Path) -> Hashes:
        if folder not in self._manifests:
            self._manifests[folder] = read_manifest(folder)
        return self._manifests[folder]

    def of(self, path: Path) -> list[str | None]:
        found: list[str | None] = [*_get_attribute(path)]
        for folder in path.parents:
            listed = self.listed_in(folder)
            if listed and (name := path.relative_to(folder).as_posix()) in listed:
                found.append(listed[name])
        return found


def lock(handle: int) -> bool:
    """Hold an open file until it is closed. False on Windows and some network file systems."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX)
            return True
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs waiting. The lock is on the folder itself, and ends with the process."""
    if sys.platform == "win32":  # which can't open a folder
        yield
        return
    while True:
        handle = os.open(folder, os.O_RDONLY)
        try:
            lock(handle)
            if os.path.samestat(os.fstat(handle), folder.stat()):  # else it was swapped meanwhile
                yield
                return
        finally:
            os.close(handle)


def partial_name(name: str) -> str:
    return f"{PARTIAL}{secrets.token_hex(4)}-{name[-60:]}"


def _set_attribute(path: Path, digest: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, digest.encode())
            return True
    return False


def _get_attribute(path: Path) -> list[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            return [os.getxattr(path, _ATTRIBUTE).decode("latin-1")]
    return []
