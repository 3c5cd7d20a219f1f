"""Which class of the candidates is which class of the truth."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count as counter

import numpy as np

from boxsieve.boxes.class_names import pair_by_name
from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.errors import InputError
from boxsieve.formats.geometry import Boxes
from boxsieve.formats.pairing.keys import Pairing
from boxsieve.formats.parsing.numbers import whole_number
from boxsieve.formats.rows import with_shared_regions_for
from boxsieve.formats.wording import count, quote, some

ClassMap = Mapping[int | str, int | str]

# What each pairing takes the detector's class id for.
CLASS_KEYS = {
    "name": "the place of its name",
    "id": "the truth's class id",
    "order": "the place among the truth's classes, from 0",
    "sorted": "the place among the truth's sorted names, from 0",
    "coco80": "the place among COCO's 80 classes, from 0",
    "coco91": "one of COCO's ids, which go up to 90",
}
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})

_ADVICE = (
    "name the ids with --names or --index, or pair classes with --class-map ID=NAME or "
    "--pair-classes"
)


def told_pairs(candidates: BoxSet, other: BoxSet, class_map: ClassMap | None) -> dict[int, int]:
    side = "truth" if isinstance(other, Truth) else "recipe"
    return {
        find_class(candidates, ours, "candidates"): find_class(other, theirs, side)
        for ours, theirs in (class_map or {}).items()
    }


def pair_classes(
    candidates: BoxSet, other: BoxSet, told: Mapping[int, int], pairing: Pairing | None = None
) -> dict[int, int]:
    """For each class of the candidates, its id in the truth, an index or a recipe."""
    if pairing is None and candidates.class_names and other.class_names:
        pairing = Pairing("name")
    if pairing is not None:
        return {**pairs_under(pairing, candidates, other), **told}
    if told or not len(candidates.labels):
        return dict(told)  # the other ids can't be trusted to mean the same, if these didn't
    return _by_id(candidates, other)


def pairs_under(pairing: Pairing, candidates: BoxSet, other: BoxSet) -> dict[int, int]:
    known = _known(other)
    if pairing.key == "name":
        # Truth that has only names has no classes but those of its boxes.
        own = used_labels(other) if other.source.class_ids == "invented" else other.class_names
        pairs = pair_by_name(candidates.class_names, {c: other.class_name(c) for c in own})
    elif pairing.key == "id":
        pairs = {label: label for label in known}
    elif pairing.key == "order":
        pairs = dict(enumerate(known))
    elif pairing.key == "sorted":
        pairs = dict(enumerate(sorted(other.class_names, key=other.class_name)))
    elif pairing.key == "coco80":
        pairs = {place: label for place, label in enumerate(COCO_IDS) if label in known}
    else:
        by_name = len(candidates.class_names) == len(COCO_IDS) and other.class_names
        in_order = len(known) == len(COCO_IDS)
        key = "name" if by_name else "order" if in_order else "id"
        places = pairs_under(Pairing(key), candidates, other)
        pairs = {label: places[place] for place, label in enumerate(COCO_IDS) if place in places}
    return {label - pairing.offset: theirs for label, theirs in pairs.items()}


def align_classes(
    candidates: ScoredBoxes,
    truth: Truth,
    told: Mapping[int, int],
    skip_unmatched: bool,
    pairing: Pairing | None = None,
) -> tuple[ScoredBoxes, Truth]:
    """Renumber the truth to the detector's ids, which are the ones that a recipe will meet."""
    pairs = pair_classes(candidates, truth, told, pairing)
    used, labelled = used_labels(candidates), used_labels(truth)
    by_name = bool(candidates.class_names and truth.class_names)
    notes = [] if by_name or told or pairing else order_notes(used, pairs, truth)
    if pairing and truth.class_names:  # the ids had the wrong names, if any
        names = candidates.class_names if pairing.key == "name" else {}
        shifted = {label - pairing.offset: name for label, name in names.items()}
        candidates = replace(candidates, class_names=shifted)
    strays = [label for label in used if label not in pairs]
    met = {pairs[label] for label in used if label in pairs}
    unmet = [label for label in labelled if label not in met]
    if strays:
        named = f"{count(len(strays), 'class')} of the candidates ({_titles(candidates, strays)})"
        # If the detector has a name for every target class, the rest just have no targets.
        knows_all = by_name and set(labelled) <= set(pairs.values())
        is_plain = knows_all or (not truth.class_names and bool(met) and not told)
        if skip_unmatched and met:
            candidates = candidates.select(~np.isin(candidates.labels, strays))
            notes.append(f"left out {named} that the truth lacks")
        elif is_plain:
            notes.append(f"the truth lacks {named}, whose boxes eval counts as false")
        else:
            raise InputError(
                f"{candidates.source.path or 'candidates'}: the truth lacks {named}; it has "
                f"{_titles(truth, _known(truth))}; {_ADVICE}, or give --skip-unmatched-classes"
            )
    if unmet and used:
        notes.append(
            f"no candidates of {count(len(unmet), 'class')} with targets ({_titles(truth, unmet)})"
        )
    candidates, truth = _renumber(candidates, truth, pairs)
    truth = with_shared_regions_for(truth, [] if skip_unmatched and met else strays)
    return replace(candidates, notes=candidates.notes + tuple(notes)), truth


def with_class_ids_of(boxes: ScoredBoxes, index: BoxSet) -> ScoredBoxes:
    """The boxes under a COCO file's category ids, which results for that file have to use."""
    used = used_labels(boxes)
    if not used or not index.class_names:
        return boxes
    pairs = pair_classes(boxes, index, {})
    if strays := [label for label in used if label not in pairs]:
        raise InputError(
            f"{index.source.path}: the index has no category id for "
            f"{count(len(strays), 'class')} of the candidates ({_titles(boxes, strays)})"
        )
    boxes = relabelled(boxes, pairs, index.class_names)
    return replace(boxes, source=replace(boxes.source, class_ids="given"))


def with_names(boxes: Boxes, names: Mapping[int, str] | None) -> Boxes:
    """Name the classes of a file that has only ids."""
    if not names or boxes.class_names not in ({}, names):
        return boxes
    used = used_labels(boxes)
    tables = {"": names}
    if boxes.source.class_ids == "given" and sorted(names) == list(range(len(names))):
        # ultralytics, which alone adds file names to results, never counts their classes from 0.
        tables = {} if boxes.source.names_in_results and 0 not in used else tables
        tables["counted from 1"] = {label + 1: name for label, name in names.items()}
        if len(names) == len(COCO_IDS):
            coco = {"COCO's, which go up to 90": {COCO_IDS[i]: n for i, n in names.items()}}
            tables = tables | coco if "" in tables or names[0] != "person" else coco | tables
    for meaning, table in tables.items():
        if all(label in table for label in used):
            notes = [f"{boxes.source.path}: took the class ids as {meaning}"] * bool(meaning)
            return replace(boxes, class_names=table, notes=(*boxes.notes, *notes))
    unnamed = [label for label in used if label not in names]
    raise InputError(
        f"{boxes.source.path}: the names, which go from {min(names)} to {max(names)}, lack "
        f"{count(len(unnamed), 'class')} ({some(unnamed)})"
    )


def order_notes(used: list[int], pairs: Mapping[int, int], other: BoxSet) -> list[str]:
    if all(pairs.get(label, label) == label for label in used):
        return []
    shown = [f"{a} is {class_title(other, pairs[a])}" for a in used[:3] if a in pairs]
    return [f"paired class ids by their order: {', '.join(shown)}"]


def find_class(boxes: BoxSet, word: int | str, side: str) -> int:
    """The id of the class that a user calls by its name or its id."""
    aliases = boxes.source.aliases
    if found := pair_by_name({0: str(word)}, {n: name for n, (name, _) in enumerate(aliases)}):
        return aliases[found[0]][1]
    if isinstance(word, str) and (found := pair_by_name({0: word}, boxes.class_names)):
        return found[0]
    label = whole_number(str(word).strip())
    if label is None or (boxes.class_names and label not in _known(boxes)):
        raise InputError(
            f"no class {quote(word)} in the {side}, whose classes are "
            f"{_titles(boxes, _known(boxes))}"
            + ("" if boxes.class_names else "; --names or --index gives them names")
        )
    return label


def used_labels(boxes: BoxSet) -> list[int]:
    labels = boxes.labels
    if len(labels) > 10_000 and labels.min() >= 0 and labels.max() < len(labels):
        return np.flatnonzero(np.bincount(labels)).tolist()  # no sorting
    return np.unique(labels).tolist()


def _known(boxes: BoxSet) -> list[int]:
    return sorted({*boxes.class_names, *used_labels(boxes)})


def class_title(boxes: BoxSet, label: int) -> str:
    return quote(boxes.class_names[label]) if label in boxes.class_names else str(label)


def _titles(boxes: BoxSet, labels: Iterable[int]) -> str:
    return some([boxes.class_names.get(label, label) for label in labels], 8) or "none"


def _by_id(candidates: BoxSet, truth: BoxSet) -> dict[int, int]:
    """Pair classes where a side has only ids, if just one way of counting them fits."""
    if candidates.source.class_ids == truth.source.class_ids != "invented":
        return {label: label for label in _known(truth)}
    truth_is_bare = not truth.class_names and (
        bool(candidates.class_names) or candidates.source.class_ids == "positions"
    )
    bare, other = (truth, candidates) if truth_is_bare else (candidates, truth)
    ids = used_labels(bare)
    fitting = [way for way in ways_to_count(bare, other) if all(label in way for label in ids)]
    if len({tuple(way[label] for label in ids) for way in fitting}) != 1:
        cause = "could count from 0 or from 1 in" if fitting else "can't be paired with"
        raise InputError(
            f"{bare.source.path or 'boxes'}: the class ids ({some(ids, 8)}) {cause} the classes of "
            f"{other.source.path or 'the other file'} ({_titles(other, _known(other))}); {_ADVICE}"
        )
    return {b: a for a, b in fitting[0].items()} if truth_is_bare else fitting[0]


def ways_to_count(bare: BoxSet, other: BoxSet) -> list[dict[int, int]]:
    known = _known(other)
    numerals = {whole_number(name): label for label, name in other.class_names.items()}
    ways = [] if None in numerals else [{int(str(n)): label for n, label in numerals.items()}]
    if other.source.class_ids == "invented":  # its order means nothing
        firsts = (0, 1) if bare.source.class_ids == "given" else (0,)
        return ways + [{first: known[0]} for first in firsts if len(known) == 1]
    if other.source.class_ids == "given":
        return [*ways, {label: label for label in known}, dict(enumerate(known))]
    if len(known) == len(COCO_IDS) and bare.source.class_ids == "given":
        ways.append(dict(zip(COCO_IDS, known, strict=True)))
    if not other.class_names:  # classes without boxes leave no trace
        known = used_labels(bare) + known if 0 in bare.labels else known
    return [*ways, {label: label for label in known}, {label + 1: label for label in known}]


def _renumber(
    candidates: ScoredBoxes, truth: Truth, pairs: Mapping[int, int]
) -> tuple[ScoredBoxes, Truth]:
    of_truth = {theirs: ours for ours, theirs in sorted(pairs.items(), reverse=True)}
    taken = {*_known(candidates), *pairs}
    fresh = counter(max([*taken, *_known(truth)], default=-1) + 1)
    for label in _known(truth):
        if label not in of_truth:
            of_truth[label] = next(fresh) if label in taken else label
    names = {**candidates.class_names}
    names.update((of_truth[label], name) for label, name in truth.class_names.items())
    names.update(candidates.class_names)  # a recipe finds the detector's classes by its own names
    merged = {ours: of_truth[theirs] for ours, theirs in pairs.items()}
    shown = set(names.values())
    aliases = {name: of_truth[k] for k, name in truth.class_names.items() if name not in shown}
    for label in (label for label, first in merged.items() if label != first):
        aliases[names.get(label, str(label))] = merged[label]
        if str(label) not in shown:
            aliases.setdefault(str(label), merged[label])
    source = replace(
        truth.source, class_ids=candidates.source.class_ids, aliases=(*aliases.items(),)
    )
    truth = replace(truth, source=source)
    firsts = sorted({first for ours, first in merged.items() if ours != first})
    groups = tuple(tuple(sorted(k for k in merged if merged[k] == first)) for first in firsts)
    candidates = replace(candidates, source=replace(candidates.source, merged_classes=groups))
    return relabelled(candidates, merged, names), relabelled(truth, of_truth, names)


def relabelled(boxes: Boxes, new_ids: Mapping[int, int], names: Mapping[int, str]) -> Boxes:
    if all(old == new for old, new in new_ids.items()):
        return replace(boxes, class_names=names)
    old, codes = np.unique(boxes.labels, return_inverse=True)
    table = np.array([new_ids.get(label, label) for label in old.tolist()], np.int64)
    return replace(boxes, labels=table[codes], class_names=names)
