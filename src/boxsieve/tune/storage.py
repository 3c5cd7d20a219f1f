"""Where studies are kept: a journal of JSON lines, or a SQL database. Neither holds pickles."""

import json
import os
import random
import re
import time
from pathlib import Path
from typing import IO, Any

import optuna
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import NullPool, create_engine, inspect
from sqlalchemy.exc import IntegrityError, OperationalError, ProgrammingError, SQLAlchemyError

from boxsieve.errors import InputError
from boxsieve.manifest import lock
from boxsieve.output import blame

Storage = str | os.PathLike[str] | BaseStorage | None
_ENTRY = b'{"op_code"'
_TORN_START = re.compile(rb'^[^\n]+(?=\{"op_code")', re.MULTILINE)


def open_storage(storage: Storage) -> BaseStorage:
    """A path is a journal, a URL a database, and None a study in memory."""
    if isinstance(storage, os.PathLike) or (isinstance(storage, str) and "://" not in storage):
        return _open_journal(Path(storage))
    if isinstance(storage, str) and storage.startswith("sqlite:///"):
        Path(storage.removeprefix("sqlite:///")).parent.mkdir(parents=True, exist_ok=True)
    try:
        if isinstance(storage, str):
            _refuse_namesake_tables(storage)
        # Of processes that meet an empty database together, all but one fail to make its tables.
        for _ in range(5):
            try:
                return optuna.storages.get_storage(storage)
            except (IntegrityError, ProgrammingError, OperationalError) as error:
                if isinstance(error, OperationalError) and "already exists" not in str(error):
                    raise
            time.sleep(random.SystemRandom().uniform(0.1, 0.5))
        return optuna.storages.get_storage(storage)
    except (ImportError, SQLAlchemyError, ValueError, RuntimeError) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"the study's database can't be opened: {cause}") from error


def _refuse_namesake_tables(url: str) -> None:
    """Optuna would add its other tables to such a database, and then fail on these."""
    with create_engine(url, poolclass=NullPool).connect() as connection:
        database = inspect(connection)
        for table, column in (("studies", "study_name"), ("trials", "datetime_complete")):
            if database.has_table(table) and column not in [
                each["name"] for each in database.get_columns(table)
            ]:
                raise ValueError(f"its table {table!r} is another program's; use a new database")


def is_journal(path: Path) -> bool:
    """Whether a file starts as a journal does. Optuna would append to any file of one line."""
    with path.open("rb") as file:
        return _ENTRY.startswith(file.readline(1 << 16).lstrip(b" ")[: len(_ENTRY)])


def _open_journal(path: Path) -> JournalStorage:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not is_journal(path):
        raise InputError(
            f"{path}: this is no study's journal; if it is an SQLite file, give sqlite:///{path}"
        )
    journal = _Journal(path)
    try:
        return JournalStorage(journal)
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(
            f"{path}: this is not an intact study; remove it to search afresh"
        ) from error


class _Journal(JournalFileBackend):
    """Optuna's journal, made to outlive a kill or a full disk.

    The lock is the system's, which ends with its process, where Optuna's is a file that stays.
    Whoever holds it knows that a line without an end will never get one.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), JournalFileOpenLock(str(path)))
        self._path = path
        with blame(path), path.open("rb+") as file:
            if lock(file.fileno()):
                _drop_torn_end(file)
                _blank_torn_starts(file)

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs)
        with blame(self._path), self._path.open("ab+") as file:
            if lock(file.fileno()):
                _drop_torn_end(file)
                file.write(lines.encode())
            else:
                super().append_logs(logs)


def _drop_torn_end(file: IO[bytes]) -> None:
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    if file.read(1) not in (b"", b"\n"):
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)


def _blank_torn_starts(file: IO[bytes]) -> None:
    """Version 1 appended to torn lines. Spaces leave every entry where other readers expect it."""
    file.seek(0)
    for torn in _TORN_START.finditer(file.read()):
        file.seek(torn.start())
        file.write(b" " * len(torn[0]))
