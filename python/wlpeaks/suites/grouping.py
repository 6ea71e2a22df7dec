"""From a label for every map to cosmologies, and joining a table of further parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.io.sources import MapSource
from wlpeaks.parameters import CORE, describe
from wlpeaks.suites.labels import read_parameters
from wlpeaks.suites.suite import Model, Suite


def _groups(columns: Sequence[Array]) -> list[Array]:
    """The rows that share all their values, in order of first appearance."""
    groups: dict[tuple[float, ...], list[int]] = {}
    for row, values in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        groups.setdefault(values, []).append(row)
    return [np.array(rows) for rows in groups.values()]


def group_models(
    labels: Mapping[str, Array],
    source: MapSource,
    items: Sequence[Any],
    numbers: Callable[[Array], Array],
    groups: Array | None = None,
) -> list[Model]:
    """One model for each cosmology. `numbers(rows)` gives the realisation numbers of its maps.

    A label that takes a new value on most maps of a cosmology belongs to the map, not to the model.
    """
    core = [name for name in labels if name in CORE] or list(labels)[:1]
    count = len(items)
    cosmologies = len(_groups([labels[name] for name in core]))
    by_map = [
        name
        for name in labels
        if name not in core
        and count >= 3 * cosmologies
        and 2 * len(_groups([labels[n] for n in [*core, name]])) > count
    ]
    by_model = [name for name in labels if name not in by_map]
    models = []
    for rows in _groups([labels[name] for name in by_model]):
        parameters = {name: float(labels[name][rows[0]]) for name in by_model}
        model = Model(
            parameters,
            numbers(rows),
            source,
            [items[i] for i in rows],
            {n: labels[n][rows] for n in by_map},
            None if groups is None else groups[rows],
        )
        models.append(model.take(np.argsort(model.realisations)))
    return models


def join_parameters(suite: Suite, path: Path, names: Sequence[str] | None) -> Suite:
    """Add a table's other columns to each model, from the row that has the model's parameters."""
    labels = read_parameters(path, names)
    # One like s8=sigma_8 may have been for the folders' names.
    own = names and [n for n in names if "=" not in n or n.partition("=")[0] in labels.rows.columns]
    table, skipped = labels.parameters(own or None)
    shared = [name for name in suite.parameters if name in table]
    if not shared:
        raise InputError(
            f"{path} has none of the suite's parameters ({', '.join(suite.parameters) or 'none'}) to join on"
        )
    added = [name for name in table if name not in shared]
    models = []
    for model in suite:
        # Folder names and tables are rounded differently, to three decimals at the worst.
        miss = np.max([np.abs(table[name] - model.parameters[name]) for name in shared], axis=0)
        rows = np.flatnonzero((miss == miss.min()) & (miss < 5.1e-4))
        if len({tuple(table[name][row] for name in added) for row in rows}) != 1:
            raise InputError(
                f"{path} has {len(rows) or 'no'} rows for {describe(model.parameters)}; it needs one"
            )
        extra = {name: float(table[name][rows[0]]) for name in added}
        models.append(replace(model, parameters={**model.parameters, **extra}))
    return replace(
        suite, models=models, skipped=[*suite.skipped, *skipped], inputs=[*suite.inputs, str(path)]
    )
