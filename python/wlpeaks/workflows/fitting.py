"""From observed maps to parameters."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Cosmology, PathLike
from wlpeaks.errors import InputError, expect, warn
from wlpeaks.forward.massmap import MassMap
from wlpeaks.inference.emulator import Emulator
from wlpeaks.inference.estimators import EstimatorChoice, GivesPosteriors, all_together
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.templates import TemplateMatch
from wlpeaks.io.maps import read_map
from wlpeaks.io.packed import is_packed
from wlpeaks.sky.maps import Map, as_maps
from wlpeaks.statistics.summaries import Summaries
from wlpeaks.suites.layouts import open_suite
from wlpeaks.suites.stacks import stacked

Observed: TypeAlias = PathLike | ArrayLike | MassMap | Iterable[PathLike | ArrayLike | MassMap]


class Fit(NamedTuple):
    """One row of `fit_all`.

    Attributes
    ----------
    map
        A map's name, or ``all`` for the survey of several.
    statistic
        The statistics that were fitted.
    result
        A `Posterior`, or from templates what `TemplateFit.fit` gives.
    """

    map: str
    statistic: str
    result: Posterior | TemplateMatch


def _each(
    maps: Observed, pixel_arcmin: float | None, key: str | None, is_stack: bool
) -> Iterator[Map]:
    is_rows = isinstance(maps, list | tuple) and any(np.ndim(row) == 1 for row in maps)
    is_single = (
        is_rows or isinstance(maps, str) or hasattr(maps, "__array__") or not np.iterable(maps)
    )
    items: Any = [maps] if is_single else maps
    for item in items:
        found: Iterable[Map]
        if isinstance(item, str | os.PathLike) and is_packed(item):
            found = open_suite(item, pixel_arcmin=pixel_arcmin)[0]
        elif isinstance(item, str | os.PathLike):
            found = [only := read_map(item, pixel_arcmin, key=key)]
            if only.ndim == 3 and not is_stack:
                raise InputError(
                    f"{item} holds a stack of maps, but the simulations are single maps"
                )
        elif key is not None:
            raise InputError("`key=` chooses within a file; for a mass map's B mode, give its `b`")
        else:
            pixels = item.e if isinstance(item, MassMap) else item
            found, _ = as_maps(pixels, pixel_arcmin, 3 if is_stack and np.ndim(pixels) > 2 else 2)
        yield from found


def _once(maps: Iterable[Map]) -> Iterator[Map]:
    seen: dict[str, str] = {}
    for kappa in maps:
        digest = fingerprint(kappa.data)
        if digest in seen:
            raise InputError(
                f"a map is given twice, as {seen[digest]} and {kappa.name}, which would count "
                "as more area; give each once"
            )
        seen[digest] = kappa.name
        yield kappa


def observed_fields(
    maps: Observed, bins: int | None, pixel_arcmin: float | None, key: str | None, once: bool = True
) -> Iterator[Map]:
    """For a survey of redshift bins, single maps are stacked in the order that they come."""
    given = _each(maps, pixel_arcmin, key, bool(bins))
    given = _once(given) if once else given
    for kappa in given:
        yield stacked([kappa, *islice(given, bins - 1)]) if bins and kappa.ndim == 2 else kappa


def fit_all(
    summaries: Summaries | Emulator,
    maps: Observed = (),
    estimator: str = "emulator",
    *,
    each: bool = False,
    add_noise: bool = False,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    vector: ArrayLike | None = None,
    n_maps: float | None = None,
    parameters: Sequence[str] | None = None,
    covariance: str | Summaries = "varying",
    fiducial: Cosmology | None = None,
    pixel_arcmin: float | None = None,
    key: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> list[Fit]:
    """Every row that ``wlpeaks fit`` prints. The other arguments are those of `fit`.

    Parameters
    ----------
    estimator
        ``emulator`` fits all the statistics together, and ``template`` or ``paper`` each one alone.
    each
        Whether to fit each map alone too. The survey of them all comes last.
    vector, n_maps
        In place of maps: a data vector that is the mean of so many maps, by default one.
    covariance, fiducial
        As in `TemplateFit`; or for the emulator, the summaries of a covariance set.
    """
    choice = EstimatorChoice(estimator, covariance, fiducial, threads, device, parameters)
    ready = summaries if isinstance(summaries, Emulator) else None
    if ready and (parameters or covariance != "varying" or choice.is_template):
        raise InputError(
            "an emulator has its `parameters=` and `covariance=` already, and is no template; "
            "fit from its summaries"
        )
    simulated = summaries.summaries if isinstance(summaries, Emulator) else summaries
    expect(simulated, Summaries, "wl.Summaries.load(path)")
    if not isinstance(add_noise, bool | np.bool_):
        raise InputError(f"add_noise must be True or False, not {add_noise!r}")
    if (priors or fixed) and choice.is_template:
        raise InputError("`priors=` and `fixed=` need a posterior (`estimator='emulator'`)")
    how: dict[str, Any] = {
        "add_noise": add_noise,
        "seed": seed,
        "threads": threads,
        "device": device,
    }
    bins = simulated.pipeline.survey.redshift_bins if simulated.pipeline else None
    singles = [
        (kappa.name, simulated.measure(kappa, **how), 1.0)
        for kappa in observed_fields(maps, bins, pixel_arcmin, key)
    ]
    if bool(singles) == (vector is not None):
        raise InputError("give at least one map, or else a `vector=`")
    if vector is None and n_maps is not None:
        raise InputError("`n_maps=` is for a `vector=`; maps are counted")
    if vector is not None:
        if add_noise:
            raise InputError("`add_noise=True` is for maps, and not for a `vector=`")
        if np.shape(vector) != (simulated.n_bins,):
            raise InputError(
                f"`vector=` takes {simulated.n_bins} numbers, one for each fitted bin, and no header; "
                f"it has the shape {np.shape(vector)}"
            )
        singles = [("the vector", np.asarray(vector, float), 1.0 if n_maps is None else n_maps)]
    surveys = singles[:] if each or len(singles) == 1 else []
    if len(singles) > 1:
        surveys.append(("all", np.mean([y for _, y, _ in singles], axis=0), len(singles)))
    fits = []
    for label, names in (all_together(simulated) if ready else choice.groups(simulated)).items():
        is_whole = len(names) == len(simulated.blocks)
        built: Any = ready or choice.built_on(simulated if is_whole else simulated.select(*names))
        for name, whole, count in surveys:
            y = whole[simulated.columns(*names)]
            if isinstance(built, GivesPosteriors):
                fits.append(
                    Fit(
                        name,
                        label,
                        built.posterior(y, count, priors=priors, fixed=fixed, seed=seed),
                    )
                )
            else:
                fits.append(Fit(name, label, built.fit(y, count)))
    if choice.is_template and not all(found.result.good_fit for found in fits):
        warn("bad fit: no simulation looks like these data, so do not trust such an estimate")
    return fits


def fit(
    summaries: Summaries | Emulator,
    maps: Observed,
    add_noise: bool = False,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    *,
    parameters: Sequence[str] | None = None,
    covariance: Summaries | None = None,
    pixel_arcmin: float | None = None,
    key: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str | None = None,
) -> Posterior:
    """The posterior of observed maps, as one survey. They are measured as the simulations were.

    Parameters
    ----------
    summaries
        The simulations, or an emulator of them.
    maps
        A file, `Map`, `MassMap` or array (..., ny, nx), or several. For redshift bins, give stacks, or
        the maps of each field in the bins' order.
    add_noise
        Whether to add the survey's noise, to try a simulated map.
    priors, fixed
        As in `Emulator.posterior`.
    parameters, covariance
        As in `Emulator`.
    pixel_arcmin, key
        As in `read_map`.
    seed
        Fixes the added noise and the sampler.
    """
    (found,) = fit_all(
        summaries,
        maps,
        add_noise=add_noise,
        priors=priors,
        fixed=fixed,
        parameters=parameters,
        covariance=covariance or "varying",
        pixel_arcmin=pixel_arcmin,
        key=key,
        seed=seed,
        threads=threads,
        device=device,
    )
    assert isinstance(found.result, Posterior)
    return found.result
