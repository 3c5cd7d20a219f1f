"""Outputs that appear whole or not at all, and never take the place of an input."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from boxsieve.errors import InputError

PathLike = str | os.PathLike[str]

# Lists what a run wrote, so that the next one can tell those files from the user's own.
MANIFEST = ".boxsieve-files.json"
_NOT_OURS = "boxsieve did not write this file, so it won't replace it"


def check_output(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, or would replace one or part of one."""
    target = Path(path).resolve()
    if not target.exists():
        return
    for given in inputs:
        if given is None or not Path(given).exists():
            continue
        source = Path(given).resolve()
        if target.samefile(source):
            raise InputError(f"{path}: the output is also an input; choose another output")
        if source.is_relative_to(target) and _holds_as_output(target, source):
            raise InputError(f"{path}: the output holds the input {given}; choose another output")
        if target.is_relative_to(source) and not (target / MANIFEST).exists():
            raise InputError(
                f"{path}: the output would replace part of the input {given}; choose another output"
            )


def check_free(folder: PathLike, names: Iterable[str]) -> None:
    """Refuse, before any is written, files that would replace the user's own in a folder."""
    if name := _first_foreign(Path(folder).resolve(), names):
        raise InputError(f"{Path(folder, name)}: {_NOT_OURS}; choose another output")


def _first_foreign(folder: Path, names: Iterable[str]) -> str | None:
    ours = _earlier_files(folder) | {MANIFEST}
    return next((n for n in names if n not in ours and os.path.lexists(folder / n)), None)


def _holds_as_output(folder: Path, source: Path) -> bool:
    """Whether an earlier run wrote ``source`` in the folder. Only such files get replaced."""
    name = source.relative_to(folder).as_posix()
    return any(ours == name or ours.startswith(f"{name}/") for ours in _earlier_files(folder))


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Give a temporary path to write, which becomes ``path`` when the block ends without error.

    The temporary name ends like ``path``, for writers that choose a format by the suffix.
    """
    check_output(path, inputs)
    if Path(path).is_dir():
        raise InputError(f"{path}: this is a folder, and the output is a file")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device is written to, never replaced
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(_hidden_name(target))
    try:
        with _blame(path):
            temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Give an empty folder to fill, whose files move to ``path`` when the block ends without error.

    What an earlier run wrote there is replaced. Other files stay, and none is overwritten.
    """
    check_output(path, inputs)
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path}: this is a file, and the output is a folder")
    in_place = target.exists() and not _can_swap(target)
    staging = (target if in_place else target.parent) / _hidden_name(target)
    with _blame(path):
        staging.mkdir(parents=True)
    try:
        yield staging
        written = sorted(_files_in(staging))
        (staging / MANIFEST).write_text(json.dumps({"version": 1, "files": written}), "utf-8")
        if not target.exists():
            staging.rename(target)
        elif not in_place and _can_swap(target):
            _swap(staging, target)
        else:
            _merge(staging, target, written)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _blame(path: PathLike) -> Iterator[None]:
    """Report a failure under the name that the user gave, not the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _hidden_name(target: Path) -> str:
    return f".partial-{secrets.token_hex(4)}-{target.name[-60:]}"


def _files_in(folder: Path) -> Iterator[str]:
    for entry in folder.rglob("*"):
        if entry.is_symlink() or not entry.is_dir():
            yield entry.relative_to(folder).as_posix()


def _earlier_files(folder: Path) -> set[str]:
    try:
        listed = json.loads((folder / MANIFEST).read_text("utf-8"))["files"]
        # A list that came with a copied folder must not reach outside it.
        return {name for name in listed if (folder / name).resolve().is_relative_to(folder)}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _can_swap(folder: Path) -> bool:
    """Whether the folder holds only an earlier output, and nothing depends on it staying put."""
    if os.path.ismount(folder) or Path.cwd().is_relative_to(folder):
        return False
    ours = _earlier_files(folder)
    return (
        bool(ours)
        and os.access(folder.parent, os.W_OK)
        and all(name in ours or name == MANIFEST for name in _files_in(folder))
    )


def _swap(staging: Path, target: Path) -> None:
    earlier = target.with_name(_hidden_name(target))
    shutil.copymode(target, staging)
    target.rename(earlier)
    try:
        staging.rename(target)
    except BaseException:
        earlier.rename(target)
        raise
    shutil.rmtree(earlier)


def _merge(staging: Path, target: Path, written: list[str]) -> None:
    ours = _earlier_files(target)
    if foreign := _first_foreign(target, written):
        kept = staging.rename(
            staging.with_name(f"{target.name}-new-{secrets.token_hex(2)}".lstrip("."))
        )
        raise InputError(f"{target / foreign}: {_NOT_OURS}; the new output is in {kept}")
    for name in [*written, MANIFEST]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(target / name)
    for name in ours.difference(written):
        (target / name).unlink(missing_ok=True)
        with suppress(OSError):  # the folder still holds something
            (target / name).parent.rmdir()
