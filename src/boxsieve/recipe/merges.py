"""Classes that a recipe was tuned on as one. The first of a group stands for all of it."""

from collections.abc import Mapping, Sequence

from boxsieve.suppress.settings import renumbered_ids

Groups = Sequence[Sequence[int]]
Names = Mapping[int, str]


def first_of_each(groups: Groups) -> dict[int, int]:
    return {label: group[0] for group in groups for label in group}


def renumbered_merges(
    groups: Groups, old_of_new: Mapping[int, int], old_names: Names, names: Names
) -> tuple[dict[int, int], Names, Groups]:
    """For new class ids: whose settings each takes, their names, and the groups."""
    moved = []
    for group in groups:
        if members := [new for old in group for new in renumbered_ids([old], old_of_new)]:
            moved.append(members)
            if names and group[0] in old_names:  # also where the class of that name is missing
                names = {**names, members[0]: old_names[group[0]]}
    firsts = first_of_each(groups)
    return {new: firsts.get(old, old) for new, old in old_of_new.items()}, names, moved


def merging_notes(groups: Groups, names: Names) -> list[str]:
    def title(label: int) -> str:
        return f"{label} {names[label]!r}" if label in names else str(label)

    return [
        f"The recipe was tuned on {', '.join(map(title, group))} as one class. apply gives them "
        f"all the id {group[0]}; anywhere else, do that before the recipe runs."
        for group in groups
        if len(group) > 1
    ]
