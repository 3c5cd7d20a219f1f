"""The ``--recipe`` option, and the limits on boxes that go with it."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from boxsieve.boxes.sets import BoxSet
from boxsieve.cli.reading import assignments, print_notes
from boxsieve.errors import InputError
from boxsieve.recipe import PRESETS, Recipe, Stage, TopK
from boxsieve.stored_recipes import file_at, recipe_at

Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


def limit_stages(count: int | None) -> list[Stage]:
    return [] if count is None else [TopK(count)]


def check_pairing_options(
    recipe: str | None, class_map: tuple[str, ...], pair_classes: str | None
) -> None:
    if not recipe and (class_map or pair_classes):
        raise InputError("--class-map and --pair-classes go with --recipe")


def recipe_file(name: str | None) -> Path | None:
    """The file that the option names. A folder from ``tune`` stands for the recipe in it."""
    return None if name is None else file_at(Path(name))


def load_recipe(name: str) -> Recipe:
    """A recipe file, a folder from ``tune``, an exported model, or a preset."""
    if name in PRESETS and not Path(name).is_file():
        return Recipe.preset(name)
    path = recipe_file(name)
    if path is None or not path.exists():
        raise InputError(f"{path}: no such recipe file; the presets are: {', '.join(PRESETS)}")
    return recipe_at(path)


def for_classes_of(
    boxes: BoxSet,
    recipe: Recipe,
    name: str | None,
    class_map: tuple[str, ...] = (),
    pair_classes: str | None = None,
) -> Recipe:
    """The recipe under the class ids of a file or a model, paired as ``eval`` pairs them."""
    from boxsieve.formats.pairing.classes import CLASS_KEYS, used_labels
    from boxsieve.formats.pairing.keys import parse_pairing
    from boxsieve.formats.pairing.recipe_classes import pair_with_recipe
    from boxsieve.formats.wording import class_ids, count
    from boxsieve.recipe.merges import merging_notes

    told: dict[int | str, int | str] = dict(assignments(class_map, "--class-map"))
    pairing = parse_pairing(pair_classes, list(CLASS_KEYS), "--pair-classes")
    if not recipe.listed_classes:  # no setting differs by class
        return recipe.for_classes(boxes.class_names)
    known, has_baseline = recipe.class_names, recipe.classes is not None
    if known:
        pairs, notes = pair_with_recipe(
            boxes, known, recipe_file(name), told, pairing, has_baseline=has_baseline
        )
        if not pairs and not has_baseline:
            raise InputError(
                f"{name}: the recipe has settings for the classes {class_ids([*known], known)}, "
                f"and the boxes have {class_ids([*boxes.class_names], boxes.class_names)}; "
                "--class-map pairs them"
            )
        unused = [label for label in recipe.listed_classes if label not in pairs.values()]
        strangers = [label for label in used_labels(boxes) if label not in pairs]
        if unused and strangers and boxes.class_names and not has_baseline:
            notes.append(
                f"the recipe's settings for {class_ids(sorted(unused), known)} meet no class, and "
                f"it has none for {class_ids(strangers, boxes.class_names)}; --class-map pairs them"
            )
        print_notes(notes)
        own = {} if pairing else boxes.class_names
        names = {new: known[old] for new, old in pairs.items()} | {**own}
        if not (boxes.class_names or told) and all(new == old for new, old in pairs.items()):
            pairs |= {label: label for group in recipe.merged_classes for label in group}
        recipe = recipe.renumbered(pairs, names)
    elif told or pairing:
        raise InputError(f"{name}: the recipe has no class names to pair the classes with")
    print_notes(merging_notes(recipe.merged_classes, recipe.class_names))
    present = used_labels(boxes) or boxes.class_names
    if has_baseline and (
        new := [label for label in present if label not in (recipe.classes or ())]
    ):
        print_notes(
            [
                f"the recipe wasn't tuned on {count(len(new), 'class')} "
                f"({class_ids(new, boxes.class_names)}), so it runs its baseline on them"
                + "; --class-map pairs classes of other names or ids"
                * (len(new) == len(present))
            ]
        )
    return recipe
