"""Which of a model's outputs a layout reads, and why they don't fit it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import permutations
from typing import Any

from boxsieve.errors import InputError
from boxsieve.heads.layout import Layout, Shape
from boxsieve.heads.named import LAYOUTS
from boxsieve.recipe import Recipe

_MOST_OUTPUTS_TRIED = 8
# Where shapes can't tell two outputs apart, their names do.
_HINTS = {"boxes": ("box", "dets"), "objectness": ("score", "conf"), "label": ("label", "class")}


def chosen_outputs(layout: Layout, shapes: Mapping[Any, Shape]) -> tuple[Any, ...]:
    """The keys of the outputs that the layout reads, in its order. A free axis has a name."""
    return _chosen(layout, tuple(shapes.items()))


@lru_cache(maxsize=64)
def _chosen(layout: Layout, pairs: tuple[tuple[Any, Shape], ...]) -> tuple[Any, ...]:
    shapes = dict(pairs)
    orders, fault = _fitting_orders(layout, shapes)
    if orders:
        return max(orders, key=lambda keys: sum(map(_is_hinted, layout.outputs, keys)))
    found = " and ".join(_described(*pair) for pair in pairs) or "nothing"
    others = [name for name, other in LAYOUTS.items() if _fits_all(other, shapes)]
    others = [name for name in others if name != layout.name]
    advice = f". Layouts with such shapes: {', '.join(others)}" if others else ""
    raise InputError(f"the layout {layout.name!r} is {layout.shapes}, not {found}{fault}{advice}")


def fits(layout: Layout, shapes: Mapping[Any, Shape]) -> bool:
    return bool(_fitting_orders(layout, shapes)[0])


def check_columns(recipe: Recipe, classes: int | None, advice: str) -> None:
    """Refuse settings for class ids that can't be the output's columns, as ids from 1 aren't."""
    listed = recipe.listed_classes
    if listed and classes and (listed[0] < 0 or listed[-1] >= classes):
        stranger = next(label for label in listed if not 0 <= label < classes)
        raise InputError(
            f"its classes are the columns 0 to {classes - 1}, and the recipe has the class "
            f"{stranger}. {advice}"
        )


def _fits_all(layout: Layout, shapes: Mapping[Any, Shape]) -> bool:
    """With more anchors than channels, as real heads have."""
    if len(layout.outputs) != len(shapes) or not (orders := _fitting_orders(layout, shapes)[0]):
        return False
    *_, rows, columns = shapes[orders[0][0]]
    is_known = isinstance(rows, int) and isinstance(columns, int)
    return not is_known or layout.anchors_last == (rows < columns)  # type: ignore[operator]


def _fitting_orders(layout: Layout, shapes: Mapping[Any, Shape]) -> tuple[list[Any], str]:
    """Also what is wrong with the first order that doesn't fit."""
    orders: list[Any] = list(permutations(list(shapes)[:_MOST_OUTPUTS_TRIED], len(layout.outputs)))
    if layout.output_names and all(isinstance(key, str) for key in shapes):
        if missing := [name for name in layout.output_names if name not in shapes]:
            return [], f": name one of those, not {missing[0]}"
        orders = [layout.output_names]
    faults = [_fault(layout, [shapes[key] for key in keys]) for keys in orders]
    fitting = [keys for keys, fault in zip(orders, faults, strict=True) if fault is None]
    return fitting, f": {faults[0]}" if faults and faults[0] else ""


def _fault(layout: Layout, shapes: Sequence[Shape]) -> str | None:
    tables, prototypes = shapes[: len(layout.tables)], shapes[len(layout.tables) :]
    pairs = list(zip(layout.tables, tables, strict=True))
    # One number for each anchor needs no axis of channels.
    if any(len(s) != 3 and (len(s) != 2 or _channels(layout, c) != 1) for c, s in pairs):
        return ""
    if len({shape[0] for shape in shapes if isinstance(shape[0], int)}) > 1:
        return "they differ in their number of pictures"
    for shape in prototypes:
        ends = shape[1::2] if len(shape) == 4 else ()
        if not any(isinstance(n, str) or n == layout.coefficient_count for n in ends):
            return ""
    if any(isinstance(n, str) for shape in tables for n in shape[1:]):
        tables = [_with_lengths(layout, contents, shape) for contents, shape in pairs]
    try:
        layout.locate(tables)
    except ValueError as error:
        return str(error)
    return None


def _channels(layout: Layout, contents: Sequence[str]) -> int:
    """With as many classes as it has names."""
    return sum(layout.channels_of(each) or len(layout.names) or 2 for each in contents)


def _with_lengths(layout: Layout, contents: Sequence[str], shape: Shape) -> Shape:
    """Free axes get lengths that fit."""
    channels = shape[1 if layout.anchors_last else 2] if len(shape) == 3 else 1
    channels = _channels(layout, contents) if isinstance(channels, str) else channels
    return (1, channels, 1) if layout.anchors_last else (1, 1, channels)


def _is_hinted(contents: Sequence[str], key: Any) -> bool:
    return any(hint in str(key).lower() for hint in _HINTS.get(contents[0], ()))


def _described(key: Any, shape: Shape) -> str:
    return f"{f'{key} ' if isinstance(key, str) else ''}({', '.join(map(str, shape))})"
