"""Writes docs/api.md from the docstrings. A test fails when the page is out of date.

python docs/write_api.py
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from boxsieve.recipe import Stage, settings_of

PAGE = Path(__file__).with_name("api.md")
# Each module's public names, where those aren't its ``__all__``.
MODULES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("", "formats", "evaluate", "pictures", "tune", "report", "export"), ()),
    "c_library": ("export_for_c",),
    "models": ("load_model",),
    "inference": ("Model", "Predictor", "Views", "predict"),
    "model_tuning": ("TunedModel",),
    "losses": (),
    "boxes.sets": ("ScoredBoxes", "Truth", "BoxSet", "Picture"),
    "boxes.masks": ("Masks",),
}
INTRODUCTION = """# API reference

Every public name, from its docstring. Names that aren't here may change. The
[conventions](conventions.md) hold throughout, and `boxsieve COMMAND --help` describes each command.
"""


def markdown(docstring: str) -> str:
    """Google-style sections as lists and code blocks."""
    parts = []
    for section in re.split(r"\n\n(?=\S)", docstring.replace("``", "`")):
        title, _, body = section.partition(":\n")
        body = inspect.cleandoc("\n" + body)
        if title in ("Args", "Attributes", "Raises"):
            parts.append(re.sub(r"(?m)^(\S+):", r"- `\1`:", body).replace("\n    ", "\n  "))
        elif title == "Example":
            parts.append(f"```pycon\n{body}\n```")
        else:
            parts.append(f"Returns: {body}" if title == "Returns" else section)
    return "\n\n".join(parts)


def call_of(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    bare = [each for each in bare if each.name not in ("self", "cls")]
    shown = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return f"`{name}{re.sub(r'<function .*? at 0x[0-9a-f]+>', '...', shown)}`"


def entry(name: str, item: Any) -> Iterator[str]:
    yield f"### {name}"
    is_class = inspect.isclass(item)
    is_stage = is_class and issubclass(item, Stage)
    is_record = is_class and (is_dataclass(item) or issubclass(item, tuple | Exception))
    if is_stage or not is_record:
        yield call_of(name, item)
    yield markdown(inspect.getdoc(item) or "")
    if is_stage:
        yield "\n".join(f"- `{each.name}`: {each.help}" for each in settings_of(item))
    elif is_class:
        yield from members(name, item)


def members(owner: str, item: type) -> Iterator[str]:
    for name, member in vars(item).items():
        member = getattr(member, "__func__", member)
        if (name.startswith("_") and name != "__call__") or not member.__doc__:
            continue
        if isinstance(member, property):
            yield f"`{owner}.{name}`: {markdown(inspect.cleandoc(member.__doc__))}"
        elif inspect.isfunction(member):
            call = call_of(owner.lower() if name == "__call__" else f"{owner}.{name}", member)
            yield f"{call}: {markdown(inspect.cleandoc(member.__doc__))}"


def page() -> str:
    parts = [INTRODUCTION.strip()]
    for inner, chosen in MODULES.items():
        path = f"boxsieve.{inner}".rstrip(".")
        module = importlib.import_module(path)
        parts.append(f"## {path}")
        for name in sorted(chosen or module.__all__, key=lambda each: (each[0].isupper(), each)):
            parts += entry(name, getattr(module, name))
    return "\n\n".join(part for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
