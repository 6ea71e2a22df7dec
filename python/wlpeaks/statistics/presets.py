"""From what a user asks to measure to a list of statistics."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.sky.filters import reads_shear
from wlpeaks.statistics.custom import Custom, MapFunction, check_distinct, custom
from wlpeaks.statistics.paper_bins import paper_edges, paper_measures, paper_setup
from wlpeaks.statistics.peaks import is_one_measure
from wlpeaks.statistics.recipes import preset
from wlpeaks.statistics.statistic import MakesStatistic, Statistic

_One: TypeAlias = str | Array | Statistic | MakesStatistic | MapFunction
Measures: TypeAlias = _One | Sequence[_One | Sequence[_One] | Sequence[float]] | Mapping[str, _One]
Bins: TypeAlias = int | str | ArrayLike | Mapping[str, ArrayLike]

MULTISCALE = "multiscale"
DEFAULT = "multiscale_pdf"  # For a survey with noise.


def listed(measures: Measures, survey: Survey, name: str = "") -> list[Statistic]:
    if isinstance(measures, Mapping):
        return [s for key, measure in measures.items() for s in listed(measure, survey, key)]
    if isinstance(measures, list | tuple) and not is_one_measure(measures):
        return [s for measure in measures for s in listed(measure, survey, name)]
    if isinstance(measures, Statistic):
        found = [measures]
    elif isinstance(measures, MakesStatistic):
        found = [measures.as_statistic()]
    elif hasattr(measures, "state_dict"):
        raise InputError("a torch module is measured once it is trained, with wl.cnn.train")
    elif isinstance(measures, str) and measures.lower().endswith((".h5", ".json")):
        raise InputError(
            f"{measures} is no measure; read its file with wl.cnn.load or wl.LearnedKernels.load"
        )
    elif isinstance(measures, str):
        found = preset(measures, survey) or [Statistic.parse(measures)]
    elif callable(measures):
        found = [custom(measures, name)]
    else:
        found = [Statistic(measures)]  # type: ignore[arg-type]
    return [s.changed(name=name) for s in found] if name else found


def with_companions(statistics: list[Statistic]) -> list[Statistic]:
    """After any statistics that a hybrid network complements, unless they are there already."""
    names = {statistic.name for statistic in statistics}
    missing = [c for s in statistics for c in s.companions if c.name not in names]
    for lost in (c for c in missing if isinstance(c, Custom) and c.function is None):
        raise InputError(
            f"the network was trained beside your function {lost.name}; give that too in `measures=`"
        )
    return [*dict.fromkeys(missing), *statistics]


def for_each_bin(statistic: Statistic, count: int | None, pairs: bool) -> list[Statistic]:
    named = statistic.redshift_bins
    if named and (len(named) > 2 or max(named) >= (count or 0)):
        raise InputError(
            f"{statistic.name} must name one or two of the survey's {count or 0} redshift bins"
        )
    if count is None or named or statistic.reads_stacks:
        return [statistic]
    choices = [*combinations(range(count), 1), *(combinations(range(count), 2) if pairs else ())]
    return [
        statistic.changed(redshift_bins=bins, name=f"{statistic.name}[{'+'.join(map(str, bins))}]")
        for bins in choices
    ]


def default_measures(survey: Survey, bins: Bins | None = None) -> Measures:
    if isinstance(bins, str):
        return paper_measures(survey)
    if survey.is_noisy and survey.shape is not None and not np.iterable(bins):
        return DEFAULT
    return ["height", "sobel" if survey.is_noisy else "roberts"]


def _with_edges(statistics: list[Statistic], survey: Survey, bins: Bins | None) -> list[Statistic]:
    if isinstance(bins, str):
        if bins.lower() != "paper":
            raise InputError(f"bins must be a number, edges or 'paper', not {bins!r}")
        bins = {
            s.name: paper_edges(s.name, paper_setup(survey)) for s in statistics if s.takes_edges
        }
    if isinstance(bins, Mapping):
        if unknown := set(bins) - {statistic.name for statistic in statistics}:
            raise InputError(f"there are bins for {', '.join(unknown)}, which is not measured")
        if plain := [name for name, edges in bins.items() if np.ndim(edges) != 1]:
            raise InputError(f"the bins for {plain[0]} must be an array of edges")
        return [s.changed(edges=bins.get(s.name, s.edges)) for s in statistics]
    if np.iterable(bins):
        return [s.changed(edges=s.edges or bins) if s.takes_edges else s for s in statistics]
    return statistics


def _check_noise_units(statistics: list[Statistic], survey: Survey) -> None:
    """Only a Gaussian after the survey's own is again a filter whose noise is known."""
    for s in statistics if survey.smoothing_arcmin else ():
        if s.noise_units and s.filter != "gaussian" and not reads_shear(s.filter):
            raise InputError(
                f"the noise of {s.name} is not known on a mass map that is smoothed already; "
                "make the map again with no smoothing"
            )


def statistics_from(
    measures: Measures | None, survey: Survey, bins: Bins | None = None, pairs: bool = False
) -> tuple[Statistic, ...]:
    """Statistics from names, kernels, functions or statistics, with any edges that `bins` gives."""
    statistics = listed(default_measures(survey, bins) if measures is None else measures, survey)
    statistics = with_companions(statistics)
    if not statistics:
        raise InputError("give at least one measure")
    if pairs and not survey.redshift_bins:
        raise InputError("pairs are of redshift bins, and this survey has none")
    check_distinct(statistics)
    _check_noise_units(statistics, survey)
    statistics = _with_edges(statistics, survey, bins)
    return tuple(each for s in statistics for each in for_each_bin(s, survey.redshift_bins, pairs))
