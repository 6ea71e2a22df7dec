"""Finding the header of a text table as people save it: under titles, with any common separator."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wlpeaks.io.tables.table import SPREADSHEET_ERROR, is_numeric

_SEPARATORS = ("\t", ";", ",", "|", " ")
_RULE = re.compile(r"[\s,;|#:+]*[-=]{3}[-=\s,;|:+]*")
_ANGLE = re.compile(
    r"[\[(]?((deg|rad|arc|hour)[a-z]{0,7}|mas|h|hrs?|h+:m+:s+|d+:m+:s+)[\])]?", re.IGNORECASE
)
_BRACKETED = re.compile(r"\[[^\]]*\]|\([^)]*\)")
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)")


class Layout(NamedTuple):
    start: int  # How many lines come before the rows.
    separator: str
    names: list[str]
    units: list[str]
    decimal_commas: bool = False


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else [c.strip() for c in line.split(separator)]
    text = " ".join(line.split()) if separator == " " else line.rstrip("\r\n")
    reader = csv.reader([text], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def is_row(line: str) -> bool:
    text = line.strip(" \t\r\n,;|")
    return bool(text) and (not text.startswith("#") or bool(SPREADSHEET_ERROR.match(text)))


def names_in(line: str, separator: str) -> list[str]:
    names: list[str] = []
    for cell in split_line(re.sub(r"^[\ufeff ]*(#[#\s]*)?", "", line), separator):
        if separator == " " and names and _BRACKETED.fullmatch(cell):  # As in "ra [deg] dec [deg]".
            names[-1] += f" {cell}"
        else:
            names.append(cell)
    return names


def _header(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> Layout | None:
    """A title may hold the same words as the header, so one with its numbers below it is preferred."""
    candidates: list[Layout] = []
    for number, line in enumerate(lines, 1):
        # A comment counts as the header only if no other line does.
        likeliest = sorted(candidates[-20:], key=lambda c: is_row(lines[c.start - 1]))[::-1]
        for candidate in likeliest if is_row(line) else ():
            cells = split_line(line, candidate.separator)
            fits = 0 <= len(cells) - len(candidate.names) <= 1 or candidate.separator != " "
            if fits and len(cells) > 1 and any(map(is_numeric, cells)):
                return candidate
        for separator in _SEPARATORS:
            names = names_in(line, separator)
            is_aligned_by_tabs = separator == "\t" and "\t\t" in line.strip()
            if len(names) > 1 and is_header(names) and not is_aligned_by_tabs:
                candidates.append(Layout(number, separator, names, [""] * len(names)))
                break
    return candidates[0] if candidates else None


def _past_units(lines: Sequence[str], layout: Layout) -> Layout:
    """Take in a row of units and a rule of dashes under the header, as VizieR has them."""
    line, below = [*lines[layout.start : layout.start + 2], "", ""][:2]
    cells = split_line(line.lstrip("# "), layout.separator)
    words = [cell for cell in cells if cell.strip("-")]
    has_units = any(map(_ANGLE.fullmatch, words)) and len(cells) <= len(layout.names)
    has_units |= is_row(line) and all(map(_BRACKETED.fullmatch, words)) and bool(words)
    has_words = not _RULE.fullmatch(line) and not any(map(is_numeric, cells))
    if has_words and (has_units or _RULE.fullmatch(below)):
        is_short = layout.separator == " " and len(cells) != len(layout.names)
        starts_with_angles = layout.names[0].lower().lstrip("_").startswith(("ra", "de", "alpha"))
        is_aligned = not is_short or (starts_with_angles and all(map(_ANGLE.fullmatch, cells)))
        units = (cells + layout.units)[: len(layout.names)] if is_aligned else layout.units
        layout, line = layout._replace(start=layout.start + 1, units=units), below
    return layout._replace(start=layout.start + 1) if _RULE.fullmatch(line) else layout


def find_layout(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> Layout | None:
    """The layout of a table that starts with these lines, if `is_header` accepts one's cells."""
    if (layout := _header(lines, is_header)) is None:
        return None
    layout = _past_units(lines, layout)
    rows = [split_line(line, layout.separator) for line in lines[layout.start :] if is_row(line)]
    first = {row[0] for row in rows if row[0].isdecimal() and len(row) == len(layout.names) + 1}
    if len(first) == len(rows) > 1 and all(row[-1] for row in rows):  # As R numbers its rows.
        layout = layout._replace(names=["", *layout.names], units=["", *layout.units])
    # One cell such as 0,85 settles what the comma in 1,134 is.
    has_commas = layout.separator != "," or any('"' in line for line in lines)
    cells = (cell for row in rows for cell in row if has_commas and "," in cell)
    return layout._replace(decimal_commas=any(map(_DECIMAL_COMMA.fullmatch, cells)))
