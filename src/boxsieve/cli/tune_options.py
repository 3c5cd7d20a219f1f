"""The options of ``boxsieve tune`` that stand for more than a number."""

import re
from collections.abc import Sequence
from pathlib import Path

from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.cli.reading import assignments, print_notes
from boxsieve.cli.recipe_option import for_classes_of, load_recipe
from boxsieve.errors import InputError
from boxsieve.recipe import Recipe
from boxsieve.stored_recipes import views_at


def recalls(texts: Sequence[str]) -> float | dict[str, float] | None:
    """``--min-recall``: one number, or pairs of a class and a number."""
    named = [text if "=" in text else f"default={text}" for text in texts]
    try:
        wanted = {name: float(value) for name, value in assignments(named, "--min-recall")}
    except ValueError:
        raise InputError(
            f"--min-recall: expected a number such as 0.95, or person=0.95, not {' '.join(texts)!r}"
        ) from None
    return wanted if any("=" in text for text in texts) else wanted.get("default")


def baseline(text: str, candidates: BoxSet) -> float | str | Recipe:
    """``--baseline``: an IoU threshold, none, or a recipe."""
    if text.lower() == "none":
        return text
    try:
        return float(text)
    except ValueError:
        recipe = for_classes_of(candidates, load_recipe(text), text)
    if (views := views_at(Path(text))) and not views.is_single:
        print_notes([f"{text} looks at {views}, but as a baseline it is measured without those"])
    return recipe


def groups(text: str, pictures: Sequence[Picture], encoding: str) -> list[str]:
    """``--groups``: a table, or a pattern for the pictures' names."""
    from boxsieve.formats.picture_groups import read_groups

    if re.search(r"\.(csv|tsv|txt)(\.gz)?\Z", text, re.IGNORECASE):
        return read_groups(Path(text), pictures, encoding)
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise InputError(f"--groups: {text!r} is no regular expression: {error}") from None
    found = []
    for picture in pictures:
        if (match := pattern.search(str(picture))) is None:
            raise InputError(f"--groups: {text!r} finds nothing in the name {str(picture)!r}")
        found.append(repr(match.groups() or match[0]))
    return found
