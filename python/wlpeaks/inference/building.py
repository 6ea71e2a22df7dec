"""From summaries to a compression and a model of the components, and to and from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError, expect
from wlpeaks.inference.compression import Compression, cross_fitted
from wlpeaks.inference.design import Design
from wlpeaks.inference.process import Coordinates
from wlpeaks.inference.region import Region
from wlpeaks.inference.rows import Pilot, Rows
from wlpeaks.inference.sharing import Sharing, probed
from wlpeaks.inference.surrogate import Surrogate
from wlpeaks.inference.threads import blas_threads
from wlpeaks.inference.vectors import check_summaries
from wlpeaks.io.formats.emulator import StoredEmulator
from wlpeaks.parameters import fitted_names, matching, with_s8
from wlpeaks.statistics.presets import Measures
from wlpeaks.statistics.summaries import Summaries

MAX_COSMOLOGIES = 10_000
MAX_PARAMETERS = 30
MAX_BINS = 8000
MAX_VALUES = 2 * 10**9
_MOST_OUTLIERS = 10


@dataclass(eq=False)
class Built:
    """An emulator's parts. `kept` are the maps still in use, of the suite and then the covariance set."""

    summaries: Summaries
    covariance: Summaries | None
    names: list[str]
    compression: Compression
    surrogate: Surrogate
    kept: Array
    outliers: list[dict[str, float]]
    all_rows: Rows | None = None

    def rows(self) -> Rows:
        self.all_rows = self.all_rows or _rows(self.summaries, self.covariance)
        if len(self.kept) == len(self.all_rows.values):
            return self.all_rows
        return replace(self.all_rows, values=self.all_rows.values[self.kept])

    def dropping(self, cosmologies: Array) -> "Built":
        is_kept = ~np.isin(self.surrogate.design.cosmology, cosmologies)
        with blas_threads(1):
            return replace(
                self, surrogate=self.surrogate.without(cosmologies), kept=self.kept[is_kept]
            )

    def without(self, cosmology: Cosmology) -> "Built":
        models = self.summaries.model_indices
        hidden = np.flatnonzero(np.isin(models, matching(self.summaries.parameters, cosmology)))
        return self.dropping(np.unique(self.surrogate.design.cosmology[np.isin(self.kept, hidden)]))


def _rows(summaries: Summaries, covariance: Summaries | None) -> Rows:
    return Rows.of(summaries.values + (covariance.values if covariance else []))


def _check_limit(count: int, most: int, what: str, cure: str) -> None:
    if count > most:
        raise InputError(f"an emulator takes up to {most:,} {what}, not {count:,}; {cure}")


def _check_covariance_set(summaries: Summaries, covariance: Summaries) -> None:
    expect(covariance, Summaries, "wl.Summaries.load(path)")
    ours, theirs = summaries.pipeline, covariance.pipeline
    if covariance.n_bins != summaries.n_bins or (
        ours and theirs and not ours.measures_like(theirs)
    ):
        raise InputError(
            "the covariance set has another survey, other statistics or other bins; "
            "measure it with `same_as=` the suite's summaries"
        )
    firsts = {rows[0].tobytes() for rows in summaries.values if len(rows)}
    if summaries.n_bins > 3 and any(rows[0].tobytes() in firsts for rows in covariance.values):
        raise InputError("the covariance set repeats the suite's own maps, which it uses already")


def _check_design(design: Design) -> None:
    dims = len(design.cosmological)
    if len(extra := design.skies[design.simulated :]) and extra.max() < 2:
        raise InputError("a covariance set needs several independent maps of one cosmology")
    _check_limit(
        design.simulated, MAX_COSMOLOGIES, "cosmologies", "choose some with `Summaries.take`"
    )
    _check_limit(len(design.names), MAX_PARAMETERS, "parameters", "choose some with `parameters=`")
    if design.simulated < dims + 2:
        raise InputError(
            f"an emulator of {', '.join(design.cosmological)} needs {dims + 2} cosmologies or more, "
            f"not {design.simulated}; the nearest template (`estimator='template'`) needs only two"
        )


def _check_independent_maps(design: Design, sharing: Sharing) -> None:
    spare = sharing.independent_maps(design) - len(design.names) - 1
    seeds = int(design.seed.max()) + 1
    if (
        spare < len(design.names) + 2 and len(design) - design.simulated < 3 * len(design.names)
    ) or seeds < 2:
        raise InputError(
            f"the {len(design)} maps are worth only {sharing.independent_maps(design):.0f} independent ones, "
            "too few for a covariance; add realisations, or a covariance set (`covariance=`)"
        )


def _check_scatter(surrogate: Surrogate) -> None:
    """With no repeats, the rough fit's misses stand for the scatter, and must not be smooth."""
    is_smooth = (
        np.median(surrogate.means.process.fit.noise) < 0.02
        or surrogate.components.std(axis=0).max() > 1e4
    )
    if len(surrogate.design) == surrogate.design.simulated and is_smooth:
        raise InputError(
            "these vectors hardly scatter, so they are means or share one seed; "
            "give single maps, or a covariance set (`covariance=`)"
        )


def _without_outliers(built: Built) -> Built:
    """Only those well inside the others can be judged by them."""
    for _ in range(min(built.surrogate.design.simulated // 20, _MOST_OUTLIERS)):
        design = built.surrogate.design
        worst = built.surrogate.outlier(np.flatnonzero(Region(design).reach(design.points) < 0.8))
        if worst is None or design.lost_without(np.array([worst])):
            break
        built = built.dropping(np.array([worst]))
        built.outliers = [*built.outliers, design.cosmology_at(worst)]
    if built.outliers:
        built.surrogate = Surrogate(built.surrogate.design, built.surrogate.components)
    return built


def build(
    summaries: Summaries, parameters: Sequence[str] | None, covariance: Summaries | None
) -> Built:
    check_summaries(summaries)
    _check_limit(
        summaries.n_bins, MAX_BINS, "bins", "measure with fewer `bins=`, or choose statistics"
    )
    _check_limit(
        summaries.n_bins * summaries.n_maps, MAX_VALUES, "bins x maps", "use fewer of either"
    )
    summaries = summaries.without_empty()
    if covariance is not None:
        _check_covariance_set(summaries, covariance)
    parameters = [parameters] if isinstance(parameters, str) else parameters or None
    design = Design.of(summaries, parameters, covariance)
    _check_design(design)
    Region(design)  # It refuses cosmologies that lie on a line.
    names = design.names
    if parameters:
        labels = {name: summaries.per_map(name) for name in summaries.labels}
        names = fitted_names(with_s8(summaries.parameters) | labels, parameters)
    rows = _rows(summaries, covariance)
    with blas_threads(1):
        pilot = Pilot.of(design)
        design, sharing = probed(design, pilot, rows.values)
        _check_independent_maps(design, sharing)
        compression, components = cross_fitted(rows, design, pilot, sharing)
        surrogate = Surrogate(design, components)
        _check_scatter(surrogate)
        every = np.arange(len(design))
        return _without_outliers(
            Built(summaries, covariance, names, compression, surrogate, every, [], rows)
        )


def stored(built: Built) -> StoredEmulator:
    design, coordinates = built.surrogate.design, built.surrogate.kernel.coordinates
    return StoredEmulator(
        summaries=built.summaries.stored(),
        covariance=built.covariance.stored() if built.covariance else None,
        names=built.names,
        cosmological=design.cosmological,
        nuisances=design.nuisances,
        simulated=design.simulated,
        outliers=built.outliers,
        cosmologies=design.cosmologies,
        maps=np.column_stack([built.kept, design.cosmology, design.sky, design.seed]),
        nuisance=design.nuisance,
        centre=built.compression.centre,
        axes=built.compression.axes,
        components=built.surrogate.components,
        coordinates=np.vstack([coordinates.powers, coordinates.centre, coordinates.matrix]),
    )


def restore(file: StoredEmulator, functions: Measures) -> Built:
    kept, cosmology, sky, seed = file.maps.T
    design = Design(
        file.cosmological,
        file.nuisances,
        file.cosmologies,
        file.simulated,
        cosmology,
        file.nuisance,
        sky,
        seed,
    )
    coordinates = Coordinates(file.coordinates[0], file.coordinates[1], file.coordinates[2:])
    with blas_threads(1):
        surrogate = Surrogate(design, file.components, coordinates)
    summaries = Summaries.restored(file.summaries, functions)
    covariance = Summaries.restored(file.covariance, functions) if file.covariance else None
    compression = Compression(file.centre, file.axes)
    return Built(summaries, covariance, file.names, compression, surrogate, kept, file.outliers)
