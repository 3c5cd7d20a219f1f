"""JSON into typed records, with errors that say where. Long lists are read a piece at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from boxsieve.errors import InputError
from boxsieve.formats.wording import quote

Record = TypeVar("Record")

MAX_FIELDS = 500

_BETWEEN_RECORDS = re.compile(r"\}\s*,\s*\{")
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"?|(NaN|-?Infinity)')
_NULL = msgspec.Raw(b"null")
_RAW_VALUES = msgspec.json.Decoder(float_hook=float)  # 1e999 is infinity, and no error
_FAILURES = (msgspec.DecodeError, RecursionError)


def decode(text: str, kind: type[Record], path: Path) -> Record:
    """A whole document. Numbers in quotes, and ``3.0`` for an integer, are accepted."""
    try:
        return _decode(text, kind)
    except _FAILURES as error:
        before = _text_before(error, text)
        line = "" if before is None else f", line {before.count(chr(10)) + 1}"
        raise InputError(f"{path}{line}: {_cause(error, text)}") from None


def convert(value: Any, kind: Any, place: str) -> Any:
    """A part of a document that was decoded without types."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {_cause(error, '')}") from None


def decode_list(
    blocks: Iterable[str], kind: type[Record], path: Path, noun: str
) -> Iterator[list[Record]]:
    """The records of a JSON list in batches, so that memory holds only a few as objects.

    The text is cut where one record seems to end. A cut inside a string or a nested list can't
    give valid JSON, so a piece that decodes was cut rightly. A ``kind`` that forbids unknown
    fields gains each as it is met; :func:`further_fields` gives them.
    """

    def decode_piece(text: str) -> list[Record]:
        nonlocal kind
        while True:
            try:
                return _decode(text, list[kind])  # type: ignore[valid-type]
            except msgspec.ValidationError as error:
                if not (
                    unknown := re.match(r"Object contains unknown field `(.*)` - ", str(error))
                ):
                    raise
                kind = _with_field(kind, unknown[1], path)

    pending: list[str] = []
    size = enough = done = 0
    for block in blocks:
        pending.append(block)
        size += len(block)
        if size < enough:
            continue
        text = "".join(pending)
        pending, enough = [text], 2 * size  # doubling keeps failed cuts linear in time
        cut = _last_cut(text)
        if cut is None:
            continue
        piece = text[: cut.start() + 1] + "]"
        try:
            records = decode_piece(piece)
        except _FAILURES as error:
            if _is_near_end(error, piece):
                continue
            raise _list_error(error, piece, f"{path}, {noun}", done) from None
        pending, enough = ["[", text[cut.end() - 1 :]], 0
        size = len(pending[1])
        done += len(records)
        yield records
    text = "".join(pending)
    try:
        yield decode_piece(text)
    except _FAILURES as error:
        raise _list_error(error, text, f"{path}, {noun}", done) from None


def further_fields(records: Sequence[Any]) -> dict[str, Callable[[], list[Any]]]:
    """For each field that a batch's kind has gained, a function that decodes its values."""

    def values(name: str) -> list[Any]:
        texts = b",".join(map(attrgetter(name), records))
        return _RAW_VALUES.decode(b"[" + texts + b"]")

    first = records[0] if records else msgspec.Struct()
    names = zip(first.__struct_fields__, first.__struct_encode_fields__, strict=True)
    return {shown: partial(values, name) for name, shown in names if name.startswith("further_")}


def _with_field(kind: Any, name: str, path: Path) -> Any:
    number = len(kind.__struct_fields__)
    if number >= MAX_FIELDS:
        raise InputError(f"{path}: the records have over the limit of {MAX_FIELDS} fields")
    field = (f"further_{number}", msgspec.Raw, msgspec.field(default=_NULL, name=name))
    try:
        return msgspec.defstruct(kind.__name__, [field], bases=(kind,))
    except ValueError:
        raise InputError(f"{path}: the field {quote(name)} has an unusable name") from None


def _decode(text: str, kind: type[Record]) -> Record:
    """Python's own encoder writes NaN and Infinity, which are no JSON until they are quoted."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        if "NaN" not in text and "Infinity" not in text:
            raise
    quoted = _NOT_FINITE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    return msgspec.json.decode(quoted, type=kind, strict=False)


def _last_cut(text: str) -> re.Match[str] | None:
    for start in (max(len(text) - 2000, 0), 0):
        if cuts := list(_BETWEEN_RECORDS.finditer(text, start)):
            return cuts[-1]
    return None


def _text_before(error: Exception, text: str) -> str | None:
    """The text up to a fault of syntax. Other faults have no place in the text."""
    if isinstance(error, msgspec.ValidationError | RecursionError):
        return None
    place = re.search(r"\(byte (\d+)\)", str(error))
    return text.encode()[: int(place[1])].decode(errors="ignore") if place else text


def _is_near_end(error: Exception, text: str) -> bool:
    before = _text_before(error, text)
    return before is not None and len(before) >= len(text) - 1


def _list_error(error: Exception, text: str, place: str, done: int) -> InputError:
    in_path = re.search(r"`\$\[(\d+)\]", str(error))
    before = _text_before(error, text) or ""
    position = int(in_path[1]) if in_path else len(_BETWEEN_RECORDS.findall(before))
    cause = re.sub(
        r", at \[\d+\]\.?(\S*)$", lambda at: at[1] and f", in {at[1]}", _cause(error, text)
    )
    return InputError(f"{place} {done + position + 1:,}: {cause}")


def _cause(error: Exception, text: str) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    before = _text_before(error, text)
    if before is None:
        message = re.sub(r" - at `\$\.?(.*)`", r", at \1", str(error))
        return message[0].lower() + message[1:].replace("`", "'")
    if not text.strip():
        return "the file is empty"
    if len(before) == len(text):
        return "the JSON ends too early; was the file cut short?"
    near = text[max(len(before) - 1, 0) :][:30]
    reason = re.sub(r"^JSON is malformed: | \(byte \d+\)$", "", str(error))
    return f"not valid JSON ({reason}) near {quote(near)}"
