"""Results go to standard output; progress and messages go to standard error."""

import json
import math
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from wlpeaks._runtime.progress import Advance
from wlpeaks._runtime.text import aligned

# The options that are not named after their argument.
_OPTIONS = {
    "checkpoints": "checkpoint",
    "covariance": "covariance-set",
    "fixed": "fix",
    "functions": "function",
    "measures": "measure",
    "names": "label-names",
    "noise": "noise-map",
    "parameters": "parameter",
    "priors": "prior",
    "survey": "like",
}


def _printable(text: str) -> str:
    """One line, with no control codes that a file's name could send to the terminal."""
    return "".join(c if c.isprintable() else " " if c == "\n" else "?" for c in text)


def _as_option(argument: re.Match[str]) -> str:
    name, value, other = argument.groups()
    option = _OPTIONS.get(name, name.replace("_", "-"))
    if other == "False":
        return f"--no-{option}"
    return f"--{option} {shlex.quote(value)}" if value else f"--{option}"


def say(message: str) -> None:
    """The library names an argument like `pixel_arcmin=`, which here is the option --pixel-arcmin."""
    message = re.sub(r"`(\w+)=(?:'([^`]*)'|([^`]*))`", _as_option, message)
    print(_printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Advance]:
    """A bar on a terminal, and a line at every tenth of the way in a log."""
    if sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
            task = bars.add_task(description, total=total)
            yield lambda steps: bars.advance(task, steps)
        return
    from time import monotonic

    done = reported = 0
    last = monotonic()

    def advance(steps: int) -> None:
        nonlocal done, reported, last
        done += steps
        if 10 * (done - reported) >= total and monotonic() - last > 5:
            reported = done
            last = monotonic()
            say(f"{description}: {done:,} of {total:,}")

    yield advance


def _plain(value: Any) -> Any:
    """The value in JSON's types, with null for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(_plain(result), indent=2))


def _cell(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        "-"
        if value is None
        else f"{value:.4g}"
        if isinstance(value, float)
        else _printable(str(value))
    )


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    for line in aligned([[_cell(value) for value in row] for row in rows]):
        click.echo(line)


def print_records(name: str, records: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        return print_json({name: records})
    print_table([list(records[0]), *(list(record.values()) for record in records)])


def print_facts(facts: Mapping[str, Any], as_json: bool) -> None:
    """A line for each fact, and for each entry of a nested one."""
    if as_json:
        return print_json(facts)
    rows: list[tuple[str, Any]] = []
    for key, value in facts.items():
        if isinstance(value, Mapping):
            rows += [(f"{key}: {name}", item) for name, item in value.items()]
        elif key == "skipped":
            rows += [(key, item) for item in value[:20]]
            rows += [(key, f"and {len(value) - 20} more; see --json")] * (len(value) > 20)
        else:
            rows.append((key, value))
    print_table(rows)


def print_scores(scores: Mapping[str, Any], as_json: bool, **context: Any) -> None:
    """The `Evaluation` of each method."""
    if as_json:
        return print_json({**context, "results": {k: s.as_dict() for k, s in scores.items()}})
    has_widths = all(score.widths for score in scores.values())
    titles = ["width", "from suite", "in 68%", "in 95%"] if has_widths else []
    rows: list[list[Any]] = [["method", "parameter", "RMSE", "+-", "bias", "predictions", *titles]]
    for method, score in scores.items():
        for name, rmse in score.rmse.items():
            cells = [
                f"{rmse:.4f}",
                f"{score.rmse_error[name]:.4f}",
                f"{score.bias[name]:+.4f}",
                len(score),
            ]
            if has_widths:
                shares = score.suite_share[name], *(score.coverage(x)[name] for x in (0.68, 0.95))
                cells += [f"{score.width[name]:.4f}", *(f"{share:.0%}" for share in shares)]
            rows.append([method, name, *cells])
        if has_widths:
            joint = (f"{score.joint_coverage(x):.0%}" for x in (0.68, 0.95))
            rows.append([method, "all (TARP)", None, None, None, len(score), None, None, *joint])
    print_table(rows)
    print_remarks(remark for score in scores.values() for remark in score.remarks)


def print_remarks(remarks: Iterable[str]) -> None:
    """Under a table, so that they stay with it."""
    for remark in dict.fromkeys(remarks):
        click.echo(f"# {_printable(remark)}")
