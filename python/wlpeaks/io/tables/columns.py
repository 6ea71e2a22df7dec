"""Finding the columns that a user names, among all the tables of a file."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from wlpeaks.errors import InputError
from wlpeaks.io.tables.table import Table

# What VizieR and SExtractor call the positions.
_ALIASES = {
    "ra": (
        "raj2000",
        "_raj2000",
        "ra_j2000",
        "ra_icrs",
        "alpha_j2000",
        "alphawin_j2000",
        "radeg",
        "ra_deg",
    ),
    "dec": (
        "dej2000",
        "_dej2000",
        "dec_j2000",
        "de_icrs",
        "delta_j2000",
        "deltawin_j2000",
        "decj2000",
        "dedeg",
        "dec_deg",
    ),
}
_WITH_UNIT = re.compile(r"(.*?\S)\s*[\[(]\s*([^\d\s\])][^\])]*)[\])]\s*")
_WITH_INDEX = re.compile(r"(.+)\[(\d+)\]")


class Column(NamedTuple):
    table: Table
    name: str
    component: int | None = None  # Of a column that holds a vector in each row.

    @property
    def unit(self) -> str:
        """What the table states, or else what follows the name, as in "RA [deg]"."""
        named = _WITH_UNIT.fullmatch(self.name)
        return self.table.units[self.name] or (named[2] if named else "")

    def __str__(self) -> str:
        return f"{self.table.name}/{self.name}".lstrip("/")


def _bare(name: str) -> str:
    named = _WITH_UNIT.fullmatch(name)
    return (named[1] if named else name).strip().lower()


def named(names: Sequence[str], wanted: str) -> list[str]:
    """The names that are most like the wanted one, whatever their case or their unit."""
    key = wanted.strip().lower()
    found = [name for name in names if name.strip() == wanted.strip()]
    found = found or [name for name in names if key in (name.strip().lower(), _bare(name))]
    found = found or [name for name in names if _bare(name).endswith(f".{key}")]
    for alias in _ALIASES.get(key, ()):
        found = found or [name for name in names if _bare(name) == alias]
    return found


def _in_table(table: Table, wanted: str) -> list[Column]:
    """A name may have its table before it and a component after it, as in shear/g[0]."""
    if found := named(list(table.units), wanted):
        return [Column(table, name) for name in found]
    if indexed := _WITH_INDEX.fullmatch(wanted):
        return [c._replace(component=int(indexed[2])) for c in _in_table(table, indexed[1])]
    home, slash, name = wanted.rpartition("/")
    pattern = f"*/{home.strip('/').lower()}"
    return (
        _in_table(table, name) if slash and fnmatchcase(f"/{table.name.lower()}", pattern) else []
    )


def _only(source: str, wanted: str, found: Sequence[Column]) -> Column:
    if len(found) > 1:
        raise InputError(
            f"{source} has several columns like {wanted}: {', '.join(map(str, found[:20]))}; "
            "name one in full"
        )
    return found[0]


def _holders(tables: Sequence[Table], wanted: str) -> list[Column]:
    """Every column of that name, and each only once however many links lead to it."""
    found = [column for table in tables for column in _in_table(table, wanted)]
    return list({(_identity(c.table), c.name): c for c in found}.values())


def _identity(table: Table) -> object:
    return id(table) if table.identity is None else table.identity


def _check_joinable(source: str, tables: Sequence[Table], required: Sequence[str]) -> None:
    """Tables are parts of one catalogue if their names differ only in numbers, as chips' do."""
    is_asked_for = any("*" in name for name in required)
    if len({re.sub(r"\d", "", table.name) for table in tables}) > 1 and not is_asked_for:
        raise InputError(
            f"{source} has several tables of galaxies: {', '.join(t.name for t in tables[:20])}; "
            f"choose one like `ra='{tables[0].name}/ra'`, or join them all with `ra='*/ra'`"
        )


def find_columns(
    source: str, tables: Sequence[Table], required: Sequence[str], optional: Sequence[str]
) -> list[Mapping[str, Column]]:
    """For each part of the catalogue, such as a chip's table: the column of each wanted name."""
    holders = {wanted: _holders(tables, wanted) for wanted in [*required, *optional]}
    if missing := [wanted for wanted in required if not holders[wanted]]:
        show_home = len(tables) > 1
        present = [str(Column(t, n)) if show_home else n for t in tables for n in t.units]
        raise InputError(
            f"{source} has no column {missing[0]}; its columns are {', '.join(present[:100]) or 'none'}"
        )

    def within(homes: Sequence[Table], wanted: str) -> list[Column]:
        return [c for c in holders[wanted] if _identity(c.table) in map(_identity, homes)]

    def chosen(homes: Sequence[Table], may_look_elsewhere: bool) -> dict[str, Column]:
        columns = {}
        for wanted, anywhere in holders.items():
            as_long = [
                c for c in anywhere if wanted in required or c.table.length == homes[0].length
            ]
            if found := within(homes, wanted) or as_long * may_look_elsewhere:
                columns[wanted] = _only(source, wanted, found)
        return columns

    candidates = {_identity(c.table): c.table for c in holders[required[0]]}.values()
    whole = [table for table in candidates if all(within([table], wanted) for wanted in required)]
    if not whole:  # The columns lie in different groups, and those that are unique say in which.
        unique = [found[0].table for wanted in required if len(found := holders[wanted]) == 1]
        return [chosen(unique or [_only(source, required[0], holders[required[0]]).table], True)]
    _check_joinable(source, whole, required)
    parts = [chosen([table], len(whole) == 1) for table in whole]
    if len({frozenset(part) for part in parts}) > 1:
        raise InputError(f"only some of the tables of {source} have a column {optional[0]}")
    return list(parts)
