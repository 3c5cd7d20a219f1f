"""Outputs that appear whole or not at all, and never take the place of an input or a user's work.

A command replaces a file only if it holds what boxsieve wrote, or what is about to be written.
Called from Python, ``whole_file`` replaces the file that it is given, as ``open`` would.
"""

import os
import secrets
import shutil
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.manifest import (
    MANIFEST,
    PARTIAL,
    Hashes,
    Records,
    hash_of,
    locked,
    partial_name,
    read_manifest,
    record,
    write_manifest,
)

PathLike = str | os.PathLike[str]

_LONG_JOB_SECONDS = 10


class _Standing(Enum):
    """Whether a file may be replaced, or else why not."""

    FREE = "absent, or ours and unedited"
    UNVERIFIED = "ours, from a release that kept no hashes"
    FOREIGN = "boxsieve did not write this file (or has no record of it)"
    EDITED = "boxsieve wrote this file, but sees that it was changed"
    RACED = "boxsieve wrote this file meanwhile, in another run"


_REPLACEABLE = (_Standing.FREE, _Standing.UNVERIFIED)


@dataclass
class _Command:
    """The running command, and its outputs as it last saw them."""

    notify: Callable[[str], None]
    began: float = field(default_factory=time.monotonic)
    files: dict[Path, list[str | None]] = field(default_factory=dict)
    folders: dict[Path, Hashes] = field(default_factory=dict)
    promised: set[Path] = field(default_factory=set)


_command: _Command | None = None


@contextmanager
def protecting(notify: Callable[[str], None]) -> Iterator[None]:
    """Run a command: in this block single files, too, are recorded and protected."""
    global _command
    outer, _command = _command, _Command(notify)
    try:
        yield
    finally:
        _command = outer


def notify(note: str) -> None:
    """Tell the user: as a note of the running command, or from Python as a warning."""
    (_command.notify if _command else warnings.warn)(note)


def check_output(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, or would replace one or part of one."""
    target = Path(path).resolve()
    _watch(target)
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


def check_free(path: PathLike, names: Iterable[str] = ()) -> None:
    """Before a long job, refuse a file, or the ``names`` in a folder, that it couldn't replace.

    If something gets in the way after this, the job's result is kept under another name.
    """
    target, records = Path(path).resolve(), Records()
    _watch(target)
    if target.is_file() and (standing := _standing(target, records)) not in _REPLACEABLE:
        raise _refusal(path, standing)
    for name in names:
        if (standing := _standing_in(target, name, records)) not in _REPLACEABLE:
            raise _refusal(Path(path, name), standing)
    if _command:
        _command.promised.add(target)


def is_replaceable(path: PathLike) -> bool:
    """Whether a file is absent, or can be replaced with nothing lost."""
    return _standing(Path(path).resolve(), Records()) in _REPLACEABLE


def adopt(paths: Iterable[PathLike]) -> None:
    """Vouch for the files of a job that goes on in its own folder, which then gets a manifest.

    Those without a record are from release 1 or from a copy, and are backed up when replaced.
    """
    for path in (Path(each).resolve() for each in paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        with blame(path), locked(path.parent):
            unknown = path.is_file() and not Records().of(path)
            if unknown or not (path.parent / MANIFEST).exists():
                added: Hashes = {path.name: None} if unknown else {}
                write_manifest(path.parent, read_manifest(path.parent) | added)


def discard(path: PathLike) -> None:
    """Delete an output that is out of date. One that the user wrote or changed is refused."""
    target = Path(path).resolve()
    standing = _standing(target, Records())
    if standing not in _REPLACEABLE:
        raise _refusal(path, standing)
    if standing is _Standing.UNVERIFIED:
        _back_up(target.parent, [target.name])
    target.unlink(missing_ok=True)


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Give a temporary path to write, which becomes ``path`` when the block ends without error.

    The temporary name ends like ``path``, for writers that choose a format by the suffix.
    """
    check_output(path, inputs)
    if Path(path).is_dir():
        raise InputError(f"{path}: this is a folder, and the output is a file")
    if Path(path).exists() and not Path(path).is_file():
        with blame(path):
            yield Path(path)  # a pipe or a device is written to, never replaced
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(partial_name(target.name))
    try:
        with blame(path, temporary):
            temporary.touch(exist_ok=False)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if _command is None or _is_staged(target):
                _replace(temporary, target)
            else:
                with locked(target.parent):
                    _commit_file(temporary, target, path, _command)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def whole_folder(
    path: PathLike,
    inputs: Iterable[PathLike | None] = (),
    *,
    finish: Callable[[Path], None] = lambda staging: None,
) -> Iterator[Path]:
    """Give an empty folder to fill, whose files move to ``path`` when the block ends without error.

    Files of other names stay, whoever wrote them. ``finish`` gets the filled folder while other
    runs are kept out of ``path``, to add files that build on those there, such as an index.
    """
    check_output(path, inputs)
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path}: this is a file, and the output is a folder")
    inside = target.exists() and not _can_move(target)
    staging = (target if inside else target.parent) / partial_name(target.name)
    try:
        with blame(path, staging):
            staging.mkdir(parents=True)
            yield staging
            hashes = {name: hash_of(f"{staging}/{name}") for name in _files_in(staging)}
            _commit_folder(staging, target, path, hashes, finish)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _commit_file(temporary: Path, target: Path, shown: PathLike, command: _Command) -> None:
    digest = hash_of(temporary)
    standing = _standing(target, Records(), digest)
    if standing is _Standing.FREE and hash_of(target) not in (None, digest, *command.files[target]):
        standing = _Standing.RACED if target.stat().st_size else standing
    if standing not in _REPLACEABLE:
        raise _refusal(shown, standing, _keep(temporary, target, standing))
    if standing is _Standing.UNVERIFIED:
        _back_up(target.parent, [target.name])
    record(target, digest, temporary)
    _replace(temporary, target)
    command.files[target] = [digest]


def _commit_folder(
    staging: Path, target: Path, shown: PathLike, hashes: Hashes, finish: Callable[[Path], None]
) -> None:
    if not target.exists():
        with locked(target.parent):
            if not target.exists():
                finish(staging)
                write_manifest(staging, hashes | _added(staging, hashes))
                staging.rename(target)
                _watch(target, again=True)
                return
    with locked(target):
        finish(staging)
        shared, records = _added(staging, hashes), Records()
        earlier, written = records.listed_in(target), hashes | shared
        seen = _command.folders.get(target, earlier) if _command else earlier
        unverified = []
        for name, digest in written.items():
            standing = _standing_in(target, name, records, digest)
            if name in hashes and earlier.get(name) not in (None, digest, seen.get(name)):
                standing = _Standing.RACED
            if standing not in _REPLACEABLE:
                write_manifest(staging, written)
                raise _refusal(Path(shown, name), standing, _keep(staging, target, standing))
            if standing is _Standing.UNVERIFIED:
                unverified.append(name)
        if unverified:
            _back_up(target, unverified)
        others = [name for name in _files_in(target) if name not in written]
        if not others and staging.parent != target and not _has_other_folders(target, staging):
            write_manifest(staging, written)
            _swap(staging, target)
        else:
            left = {name: earlier[name] for name in others if name in earlier}
            _merge(staging, target, written, left)
            if left and _command:
                _command.notify(
                    f"{shown} also holds files of earlier runs ({len(left):,}, such as "
                    f"{min(left)}); for this run's alone, use a new folder"
                )
        _watch(target, again=True)


def _added(staging: Path, known: Hashes) -> Hashes:
    return {name: hash_of(staging / name) for name in _files_in(staging) if name not in known}


def _standing(path: Path, records: Records, new_hash: str | None = None) -> _Standing:
    """Of a single output. An empty file that isn't ours is a placeholder, as mktemp makes."""
    standing = _standing_in(path.parent, path.name, records, new_hash)
    return _Standing.FREE if standing is _Standing.FOREIGN and not path.stat().st_size else standing


def _standing_in(
    folder: Path, name: str, records: Records, new_hash: str | None = None
) -> _Standing:
    if not os.path.lexists(f"{folder}/{name}"):
        return _Standing.FREE
    if (digest := hash_of(f"{folder}/{name}")) is None:
        return _Standing.FOREIGN
    if digest in (new_hash, records.listed_in(folder).get(name)):
        return _Standing.FREE
    if digest in (recorded := records.of(folder / name)):
        return _Standing.FREE
    if any(recorded):
        return _Standing.EDITED
    return _Standing.UNVERIFIED if recorded else _Standing.FOREIGN


def _watch(target: Path, again: bool = False) -> None:
    """Remember an output's records, to notice if another run writes it before this one does."""
    if _command and (again or target not in _command.files):
        records = Records()
        _command.files[target] = [] if _is_staged(target) else records.of(target)
        _command.folders[target] = records.listed_in(target)


def _refusal(shown: PathLike, standing: _Standing, kept: Path | None = None) -> InputError:
    way_on = f"the new output is in {kept}" if kept else "move it away, or choose another output"
    return InputError(f"{shown}: {standing.value}, and won't replace it; {way_on}")


def _keep(result: Path, target: Path, standing: _Standing) -> Path | None:
    """Give a refused result a name of its own, unless it is quickly made again."""
    if _command is None or not (
        standing is _Standing.RACED
        or _command.promised.intersection((target, target.parent))
        or time.monotonic() - _command.began > _LONG_JOB_SECONDS
    ):
        return None
    stem, dot, suffixes = target.name.lstrip(".").partition(".")
    return result.rename(result.with_name(f"{stem}-new-{secrets.token_hex(3)}{dot}{suffixes}"))


def _back_up(folder: Path, names: list[str]) -> None:
    """The suffix keeps any reader of the folder from taking the copies for labels or pictures."""
    backup = folder / f"replaced-{secrets.token_hex(3)}"
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, backup / f"{name}.bak")
    more = f" and {len(names) - 1:,} more" if names[1:] else ""
    notify(f"no hash shows whether {names[0]}{more} had been edited, so {backup} has a backup")


@contextmanager
def blame(path: PathLike, temporary: Path | None = None) -> Iterator[None]:
    """Report a failed write under the name that the user gave, not the temporary one or none."""
    try:
        yield
    except OSError as error:
        failed = Path(str(error.filename))
        if error.filename is None and error.errno is not None:
            error.filename = str(path)
        elif temporary and failed.is_relative_to(temporary):
            error.filename = str(Path(path, failed.relative_to(temporary)))
        raise


def _holds_as_output(folder: Path, source: Path) -> bool:
    """Whether an earlier run wrote ``source`` in the folder. Only such files get replaced."""
    name = source.relative_to(folder).as_posix()
    return any(ours == name or ours.startswith(f"{name}/") for ours in read_manifest(folder))


def _is_staged(path: Path) -> bool:
    return any(part.startswith(PARTIAL) for part in path.parts)


def _files_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """The names of all that isn't a real folder, but for the manifest."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith(PARTIAL):
                with suppress(PermissionError):
                    yield from _files_in(Path(entry), f"{prefix}{entry.name}/")
                    continue
            if prefix or entry.name != MANIFEST:
                yield prefix + entry.name


def _has_other_folders(folder: Path, like: Path) -> bool:
    inner = (Path(parent).relative_to(folder) for parent, _, _ in os.walk(folder))
    return not all((like / name).is_dir() for name in inner)


def _can_move(folder: Path) -> bool:
    is_held = os.path.ismount(folder) or Path.cwd().is_relative_to(folder)
    return not is_held and os.access(folder.parent, os.W_OK)


def _replace(temporary: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, temporary)
    temporary.replace(target)


def _swap(staging: Path, target: Path) -> None:
    earlier = target.with_name(partial_name(target.name))
    shutil.copymode(target, staging)
    with locked(target.parent):  # so that no other run takes the name in between
        target.rename(earlier)
        try:
            staging.rename(target)
        except BaseException:
            earlier.rename(target)
            raise
    shutil.rmtree(earlier)


def _merge(staging: Path, target: Path, written: Hashes, left: Hashes) -> None:
    """All that can fail for want of space comes before the first file moves."""
    for folder in {name.rpartition("/")[0] for name in written}:
        (target / folder).mkdir(parents=True, exist_ok=True)
    write_manifest(staging, left | written)
    for name in [*written, MANIFEST]:
        os.replace(f"{staging}/{name}", f"{target}/{name}")  # noqa: PTH105
