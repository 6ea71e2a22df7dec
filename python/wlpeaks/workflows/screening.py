"""From the results of every map to summaries, without the maps that lack data."""

from collections.abc import Mapping

import numpy as np

from wlpeaks._types import Array
from wlpeaks.errors import InputError, warn
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.summaries import AREA_TOLERANCE, Summaries, check_finite
from wlpeaks.statistics.summary import Measured
from wlpeaks.suites.suite import Model, Suite


def _faults(measured: Measured, area: Array, is_empty: Array) -> dict[int, str]:
    """Why each map of a model that cannot be compared with the others cannot."""
    shares = measured.area / area
    odd = np.flatnonzero((np.abs(shares - 1) > AREA_TOLERANCE).any(axis=1)).tolist()
    faults = {i: f"its usable area is {shares[i].min():.1%} of the other maps'" for i in odd}
    return faults | dict.fromkeys(np.flatnonzero(is_empty).tolist(), "every pixel is the same")


def _drawn_values(pipeline: Pipeline, model: Model) -> Mapping[str, Array]:
    """The values of the survey's parameters that each map was observed with."""
    if pipeline.survey.shape is None:
        return {}
    values = pipeline.draws(model.key, model.realisations).values
    for name in values.keys() & {*model.labels, *model.parameters}:
        raise InputError(
            f"{name} is a parameter of the survey; give the suite's column another name"
        )
    return values


def screened(
    suite: Suite, pipeline: Pipeline, measured: list[Measured], constant: list[Array]
) -> Summaries:
    """Leave out the maps that are empty, or whose usable area is not the suite's."""
    area = np.median(np.concatenate([m.area for m in measured]), axis=0)
    if not area.all():
        raise InputError(
            f"most maps of {suite.name} have no usable pixels; check the mask and NaNs"
        )
    comparable = pipeline.survey.shape is not None
    is_null_test = np.concatenate(constant).mean() >= 0.5
    kept = {}
    skipped = []
    for index, model in enumerate(suite):
        is_empty = constant[index] & (not is_null_test)
        faults = _faults(measured[index], area, is_empty) if comparable else {}
        skipped += [f"{model.name(i)}: {fault}" for i, fault in faults.items()]
        rows = np.delete(np.arange(len(model)), list(faults))
        for i in np.intersect1d(rows, np.nonzero(~np.isfinite(measured[index].values))[0]):
            check_finite(measured[index].values[i], pipeline, model.name(i))
        if len(rows):
            kept[index] = rows if faults else slice(None)
    if not kept:
        raise InputError(f"the maps of {suite.name} all differ in area; give them one mask")
    if skipped:
        warn(f"left out {len(skipped)} map(s) that lack data, such as {skipped[0]}")
    binned = np.sum([m.values.sum(axis=0) for m in measured], axis=0)
    peaks = np.sum([m.peaks.sum(axis=0) for m in measured], axis=0)
    blocks = pipeline.blocks
    models = [suite[i].take(rows) for i, rows in kept.items()]
    labels = [{**model.labels, **_drawn_values(pipeline, model)} for model in models]
    groups = [model.groups for model in models if model.groups is not None]
    summaries = Summaries(
        values=[measured[i].values[rows] for i, rows in kept.items()],
        parameters={name: values[list(kept)] for name, values in suite.parameters.items()},
        realisations=[model.realisations for model in models],
        labels={name: [own[name] for own in labels] for name in labels[0]},
        pipeline=pipeline,
        area=dict(zip(blocks, area.tolist(), strict=True)) if comparable else {},
        coverage={
            s.name: float(binned[blocks[s.name]].sum() / (total or 1))
            for s, total in zip(pipeline.statistics, peaks, strict=True)
            if s.is_histogram
        },
        skipped=(*suite.unreadable, *skipped, *suite.skipped),
        source=suite.name,
        groups=groups or None,
        mock_redshifts=suite.geometry.mock_redshifts,
        first_map=suite.first_map,
    )
    summaries.check_coverage()
    return summaries
