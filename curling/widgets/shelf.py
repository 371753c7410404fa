"""The playground's menu and its layout files, where no layout may silently replace another."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import count

from curling.game.layouts import MAX_NAME_LENGTH, Layout, load_layouts
from curling.game.rules import DEFAULT_RULES, Rules
from labkit.errors import InputError
from labkit.files import StrPath

# A layout file holds no physics, so it is read under rules that any saved position fits: the smallest stones
# on the largest sheet. The playground then explains a layout that its own rules do not allow.
_ROOMIEST = Rules(
    stone_radius=0.001, side_line=1000, back_line=1000, hog_line=-900, wall_z=-901, release_line=-1000
)


def read_layouts(source: StrPath, rules: Rules = DEFAULT_RULES) -> list[Layout]:
    """Return what `load_layouts` would, including the layouts whose stones do not fit `rules`."""
    return load_layouts(source, rules=_ROOMIEST.model_copy(update={"stone_mass": rules.stone_mass}))


def fits(layout: Layout, rules: Rules) -> bool:
    """Return whether the layout's stones are all in play, and apart, under these rules."""
    try:
        layout.check(rules)
    except InputError:
        return False
    return True


def copy_id(original: str, taken: Container[str]) -> str:
    """Return the first id such as "L01-edit1" that is not taken."""
    stem = re.sub(r"-edit[0-9]+$", "", original)[: MAX_NAME_LENGTH - 12]
    return next(name for number in count(1) if (name := f"{stem}-edit{number}") not in taken)


def shelve(menu: dict[str, Layout], layouts: Iterable[Layout]) -> tuple[dict[str, Layout], dict[str, str]]:
    """Add layouts to a copy of a menu. A different layout that had one of their ids stays, under a new id.

    Returns:
        The new menu, and the new id of each layout that made way, by its old id.
    """
    layouts, menu, renamed = list(layouts), dict(menu), {}
    taken = {*menu, *(layout.id for layout in layouts)}
    for layout in layouts:
        if (held := menu.get(layout.id, layout)) != layout:
            renamed[held.id] = name = copy_id(held.id, taken)
            taken.add(name)
            menu[name] = replace(held, id=name)
        menu[layout.id] = layout
    return menu, renamed
