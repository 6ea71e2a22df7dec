"""Tables in text. astropy reads the headers that describe themselves, and NumPy the rows."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np

from wlpeaks.errors import InputError
from wlpeaks.io import fits
from wlpeaks.io.tables import stored
from wlpeaks.io.tables.layout import Layout, find_layout, is_row, names_in, split_line
from wlpeaks.io.tables.table import PART_ROWS, Rows, Table, yaml_units

_TOP_ROWS = 1000  # The header is looked for among the comments at the top, and so many lines more.
_END_COMMENT = re.compile(r"\s#.*")
_NUMBERED_COLUMN = re.compile(r"#\s*(\d+)\s+\w")


class Search(NamedTuple):
    """What a reader wants of a text table."""

    is_header: Callable[[list[str]], bool]
    needs: str  # What that is, for a message.
    verbatim: bool = False  # Whether to give every cell as text, with its line's number.


def _quickly(lines: list[str], layout: Layout, places: list[int]) -> list[np.ndarray]:
    """The columns at these places, if they hold plain numbers and every row is whole."""
    dtype = [(str(i), float if i in places else "S1") for i in range(len(layout.names))]
    if "#" in "".join(lines):  # It may start a comment, or a spreadsheet's error.
        raise ValueError
    delimiter = layout.separator.strip(" ") or None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # For a part with only comments.
        table = np.loadtxt(lines, dtype, delimiter=delimiter, comments=None, quotechar='"', ndmin=1)
    return [table[str(i)] for i in places]


def _carefully(
    path: str, lines: list[str], first: int, layout: Layout
) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is a row."""
    width = len(layout.names)
    for number, line in enumerate(lines, first):
        if line[:1] in "#\ufeff" or line[:1].isalpha():  # Joined files repeat their header.
            names = names_in(line, layout.separator)
            if names == layout.names:
                continue
            if sorted(names) == sorted(layout.names):
                raise InputError(
                    f"{path}, line {number}: a second header has another order; remove one"
                )
        cells = split_line(line, layout.separator)
        if "#" in line and (len(cells) > width or not set(cells[-1].split()).isdisjoint("#")):
            cells = split_line(_END_COMMENT.sub("", line), layout.separator)
        if not is_row(line) or not any(cells) or cells == layout.names:
            continue
        if any(cells[width:]) or (layout.separator == " " and len(cells) < width):
            raise InputError(
                f"{path}, line {number}: {len(cells)} values under {width} column names; "
                "fill every column, and put quotes around a value that holds the separator"
            )
        yield number, cells + [""] * (width - len(cells))


def _table(path: str, layout: Layout, lines: Iterator[str], verbatim: bool) -> Table:
    names: list[str] = []
    for name in layout.names:
        while name in names:  # Twins stay apart, but look alike to whoever asks for either.
            name += " "
        names.append(name)

    def parts(wanted: Sequence[str]) -> Iterator[Rows]:
        places = [names.index(name) for name in wanted]
        first = layout.start + 1
        while part := list(islice(lines, PART_ROWS)):
            numbers: Sequence[int] = range(first, first + len(part))
            try:
                if verbatim or layout.decimal_commas:
                    raise ValueError
                columns = _quickly(part, layout, places)
            except ValueError:
                rows = dict(_carefully(path, part, first, layout))
                columns = [np.array([row[i] for row in rows.values()], str) for i in places]
                numbers = list(rows)
            by_name = dict(zip(wanted, columns, strict=True))
            yield Rows(by_name, f"{path}, line", numbers, layout.decimal_commas)
            first += len(part)

    return Table("", dict(zip(names, layout.units, strict=True)), parts)


def _sextractor(top: list[str]) -> Layout | None:
    """A comment for each column, which starts with its number."""
    header = [line for line in top if _NUMBERED_COLUMN.match(line)]
    numbers = [int(match[1]) for match in map(_NUMBERED_COLUMN.match, header) if match]
    row = next(filter(is_row, top), "0")
    if len(numbers) < 3 or numbers[0] != 1 or numbers != sorted(set(numbers)):
        return None
    if not row.split()[0].lstrip("-+.")[:1].isdigit():  # The names follow, as in any other table.
        return None
    from astropy.io import ascii

    columns = ascii.read([*header, row], format="sextractor", guess=False).columns.values()
    return Layout(
        top.index(header[-1]) + 1,
        " ",
        [c.name for c in columns],
        [str(c.unit or "") for c in columns],
    )


def _ecsv(top: list[str]) -> Layout:
    header = [line[2:].rstrip("\n") for line in top[1:] if line.startswith("# ")]
    units = yaml_units(header)
    start, names = next((i, line) for i, line in enumerate(top, 1) if is_row(line))
    separator = "," if split_line(names, ",") == list(units) else " "
    return Layout(start, separator, list(units), list(units.values()))


def _fixed_format(top: list[str]) -> str | None:
    """astropy's name for a format that only it reads."""
    rows = [line for line in top if is_row(line) and not line.startswith("\\")]
    if any("Byte-by-byte Description" in line for line in top):
        return "ascii.cds"
    return "ascii.ipac" if rows and rows[0].startswith("|") and "|" not in rows[-1] else None


def _votables(file: BinaryIO, path: str) -> list[Table]:
    from astropy.io import votable

    file.seek(0)
    with fits.quietly():
        found = votable.parse(io.BytesIO(file.read())).iter_tables()
        tables = [(table.name or "", table.to_table(use_names_over_ids=True)) for table in found]
        return [stored.in_memory(table, path)._replace(name=name) for name, table in tables]


def _fixed_table(text: str, format: str, path: str) -> Table:
    import astropy.table

    with fits.quietly():
        return stored.in_memory(astropy.table.Table.read(text, format=format, guess=False), path)


def in_text(lines: TextIO, path: str, search: Search) -> list[Table]:
    top = []
    for line in lines:
        top.append(line)
        if is_row(line):
            break
    top += islice(lines, _TOP_ROWS)
    first = next((line.strip() for line in top if line.strip()), "")
    if any("\0" in line for line in top):
        raise InputError(f"{path} is neither a table that wlpeaks knows nor UTF-8 text")
    if first.startswith(("<?xml", "<VOTABLE")):
        return _votables(lines.buffer, path)
    if format := _fixed_format(top):
        return [_fixed_table("".join(chain(top, lines)), format, path)]
    layout = _ecsv(top) if first.startswith("# %ECSV") else _sextractor(top)
    layout = layout or find_layout(top, search.is_header)
    if layout is None:
        other = find_layout(top, lambda cells: not any(cell[:1].isdigit() for cell in cells))
        found = (
            f"its columns are {', '.join(other.names[:100])}"
            if other
            else f"it starts with {first[:100]!r}"
        )
        raise InputError(f"{path} needs a header with {search.needs}; {found}")
    return [_table(path, layout, chain(top[layout.start :], lines), search.verbatim)]
