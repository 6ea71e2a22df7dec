"""The results of a reproduction as CSV, Markdown and one HTML page."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from wlpeaks.inference.scores import Evaluation
from wlpeaks.paper.figures import CAPTIONS
from wlpeaks.paper.networks import TABLE_NETWORKS
from wlpeaks.paper.results import ALIKE, HELD_OUT, REPAIRED, Outcome, Results
from wlpeaks.paper.setups import TABLE_1
from wlpeaks.parameters import FIDUCIAL

COLUMNS = (
    "setup",
    "method",
    "protocol",
    "rmse_omega_m",
    "err_omega_m",
    "rmse_sigma_8",
    "err_sigma_8",
)
Table = list[list[str]]

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #ddd; text-align: left; }
th { border-bottom: 2px solid #222; }
img { max-width: 100%; }
.notice { border-left: 4px solid #D55E00; padding: .5rem 1rem; background: #fdf3ec; }
"""
_TABLE_NOTE = (
    "RMSE × 1000. The paper protocol scores the maps that built the estimator; held-out scores others. "
    "Both have the paper's estimator, whose pseudo-inverse ignores counts in a template's empty bins. "
    "Repaired is held-out, with one count squared added to the covariance's diagonal. Published values are "
    "the paper's, on the Columbia N-body suite. Noiseless rows are of single maps at every cosmology, and "
    "noisy rows of surveys at the fiducial. The ± allow for shared seeds, for the maps that surveys reuse, "
    "and for the errors of the estimator's means. The multiscale rows are from the emulator."
)
_ALIKE_NOTE = (
    "In Table 1 a network gives a mean, and peaks the nearest template. Here every row is the posterior mean "
    "from the emulator, built on the held-out realisations alone and tested on cosmologies that are hidden "
    "from it. The networks were trained on other maps of those."
)
_CLAIMS_NOTE = (
    "On held-out maps. Ratios are of the RMSE of Ω_m / σ_8. A claim holds if it does so by two standard "
    "errors for both parameters, and does not if it fails by as much for either."
)
_CHECKS_NOTE = (
    "Held-out RMSE × 1000 with one thing changed, beside that with the paper's "
    "bins and varying covariance."
)
_TITLES = {"paper": "paper protocol", HELD_OUT: "held-out", REPAIRED: "repaired"}


class _Section(NamedTuple):
    title: str
    note: str = ""
    table: Table | None = None
    items: Sequence[str] = ()


def records(results: Results) -> list[dict[str, Any]]:
    """The rows of table.csv, in plain units. What was not run is NaN."""
    rows = []
    for key, outcome in results.table.items():
        numbers = [math.nan] * 4
        if isinstance(outcome, Evaluation):
            numbers = [
                x for name in FIDUCIAL for x in (outcome.rmse[name], outcome.rmse_error[name])
            ]
        rows.append(dict(zip(COLUMNS, [*key, *numbers], strict=True)))
    return rows


def as_csv(results: Results) -> str:
    rows = [list(COLUMNS)]
    for record in records(results):
        rows.append([f"{v:.6g}" if isinstance(v, float) else v for v in record.values()])
    return "".join(",".join(row) + "\n" for row in rows)


def _cells(outcome: Outcome | None, errors: bool = True) -> list[str]:
    if outcome is None:
        return ["–", "–"]
    if not isinstance(outcome, Evaluation):
        return ["not run", "not run"]
    if not errors:
        return [f"{1e3 * outcome.rmse[k]:.1f}" for k in FIDUCIAL]
    return [f"{1e3 * outcome.rmse[k]:.1f} ± {1e3 * outcome.rmse_error[k]:.1f}" for k in FIDUCIAL]


def _method_cells(results: Results, setup: str, method: str, column: str) -> list[str]:
    """A network that does no better than the labels' scatter has no score to compare."""
    cells = _cells(results.table.get((setup, method, column)))
    test = results.table.get((setup, method, HELD_OUT))
    if method not in TABLE_NETWORKS or not isinstance(test, Evaluation) or cells[0] == "–":
        return cells
    return [
        cell if test.beats_scatter[name] else f"learned nothing ({cell.partition(' ±')[0]})"
        for cell, name in zip(cells, FIDUCIAL, strict=True)
    ]


def table_1(results: Results) -> Table:
    header = ["Set-up", "Method"]
    for source in ("published", *_TITLES.values()):
        header += [f"Ω_m, {source}", f"σ_8, {source}"]
    rows = [header]
    for key in dict.fromkeys(key[:2] for key in results.table):
        ours = [cell for column in _TITLES for cell in _method_cells(results, *key, column)]
        rows.append([*key, *map(str, TABLE_1.get(key, ("–", "–"))), *ours])
    return rows


def one_estimator(results: Results) -> Table:
    rows = [[key[1], *_method_cells(results, *key)] for key in results.table if key[2] == ALIKE]
    return [["Method", "Ω_m", "σ_8"], *rows]


def side_checks(results: Results) -> Table:
    rows = [
        [
            "Set-up",
            "Method",
            "Change",
            "Estimator",
            "Ω_m",
            "σ_8",
            "Ω_m, unchanged",
            "σ_8, unchanged",
        ]
    ]
    for (setup, method, change, column), outcome in results.checks.items():
        both = (outcome, results.table[setup, method, column])
        cells = [cell for own in both for cell in _cells(own, errors=False)]
        rows.append([setup, method, change, "repaired" if column == REPAIRED else "paper", *cells])
    return rows


def remarks(results: Results) -> list[str]:
    """Each claim's verdicts on a line."""
    return [
        f"{claim}. {exact}" + ("" if exact == repaired else f". Repaired: {repaired}")
        for claim, exact, repaired in results.claims
    ]


def _reasons(results: Results) -> list[str]:
    missing = {f"{key[0]} {key[1]}": why for key, why in results.table.items()}
    missing |= {
        f"{setup} {method}, {change}": why
        for (setup, method, change, _), why in results.checks.items()
    }
    return [f"Not run: {name}: {why}" for name, why in missing.items() if isinstance(why, str)]


def _sections(results: Results) -> list[_Section]:
    claims = [["Claim", "The paper's estimator", "Repaired"], *map(list, results.claims)]
    settings = [[name, str(value)] for name, value in results.settings.items()]
    return [
        _Section("Table 1", _TABLE_NOTE, table_1(results), _reasons(results)),
        _Section("The paper's claims", _CLAIMS_NOTE, claims),
        _Section(
            "Warnings", "" if results.warnings else "There were none.", items=results.warnings
        ),
        _Section("One estimator for every row", _ALIKE_NOTE, one_estimator(results)),
        _Section("Side checks", _CHECKS_NOTE, side_checks(results)),
        _Section("Recipe", table=[["Setting", "Value"], *settings]),
    ]


def _plain(text: str) -> str:
    """Markdown that shows a suite's or a file's name as it is."""
    return re.sub(r"([\\|`*\[\]])", r"\\\1", escape(" ".join(text.split()), quote=False))


def as_markdown(results: Results, notice: str) -> str:
    parts = [notice]
    for title, note, table, items in _sections(results):
        rows = [table[0], ["---"] * len(table[0]), *table[1:]] if table else []
        parts += [
            f"# {title}",
            note,
            "\n".join("| " + " | ".join(map(_plain, row)) + " |" for row in rows),
            "\n".join(f"- {_plain(item)}" for item in items),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _html_table(rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        texts = (escape(str(cell)).replace(" ± ", "&nbsp;±&nbsp;") for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    return "\n".join(
        ["<table>", line(rows[0], "th"), *(line(row, "td") for row in rows[1:]), "</table>"]
    )


def as_html(results: Results, notice: str, pictures: Mapping[str, Path]) -> str:
    title = "Ribli, Pataki & Csabai (2019) with wlpeaks"
    parts = [
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        '<meta name="viewport" content="width=device-width">',
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>",
    ]
    if notice:
        parts.append(f'<p class="notice">{escape(notice)}</p>')
    for heading, note, table, items in _sections(results):
        parts += [
            f"<h2>{escape(heading)}</h2><p>{escape(note)}</p>",
            _html_table(table) if table else "",
        ]
        parts += [f"<p>{escape(item)}</p>" for item in items]
    for name, caption in CAPTIONS.items():
        parts.append(f"<h2>Figure {name[-1]}</h2><p>{escape(caption)}</p>")
        if name in pictures:
            data = base64.b64encode(pictures[name].read_bytes()).decode()
            parts.append(f'<img alt="Figure {name[-1]}" src="data:image/png;base64,{data}">')
        else:
            parts.append("<p>Not run.</p>")
    return "\n".join([*parts, "</html>\n"])
