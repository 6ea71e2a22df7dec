"""The data vectors of a suite, with all that is needed to measure another map in the same way."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._types import Array, Cosmology, Distribution, PathLike
from wlpeaks.errors import InputError, warn
from wlpeaks.io import hdf5
from wlpeaks.io.formats import summaries as summaries_format
from wlpeaks.parameters import fitted_names, matching, with_s8
from wlpeaks.sky.maps import as_maps
from wlpeaks.statistics import cuts, registry
from wlpeaks.statistics.custom import supplied
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Measures, listed
from wlpeaks.statistics.statistic import Statistic

AREA_TOLERANCE = 0.01
_LEAST_COVERAGE = 0.5


def check_finite(vector: Array, pipeline: Pipeline, map_name: str) -> None:
    for name, block in pipeline.blocks.items():
        if not np.isfinite(vector[block]).all():
            raise InputError(f"{name} gives NaN or infinity for {map_name}")


def _numbered_groups(groups: Sequence[ArrayLike]) -> list[Array]:
    """Whole numbers stay as they are, and names are numbered."""
    arrays = [np.atleast_1d(np.asarray(own)) for own in groups]
    joined = np.concatenate(arrays)
    if joined.dtype.kind not in "iu":
        joined = np.unique(joined, return_inverse=True)[1]
    return np.split(joined.astype(np.int64), np.cumsum([len(own) for own in arrays])[:-1])


@dataclass(frozen=True, eq=False)
class Summaries:
    """Data vectors at known parameters.

    Attributes
    ----------
    values
        For each model, an array (realisations, bins).
    parameters
        For each name, an array with one value per model.
    realisations
        For each model, the realisation number of each row.
    pipeline
        How the vectors were made, or None if another tool made them.
    labels
        Parameters that vary from map to map: for each name and model, one value per row.
    area
        For each statistic, the pixels of one map at which a peak can count.
    coverage
        For each statistic, the share of the peaks that fall in its bins.
    skipped
        The maps that were left out, each with the reason.
    source
        The suite's name.
    groups
        For each model, a number for each row that is equal for maps that are not independent: those
        that share their seeds or their sky. If there are none, the realisation numbers stand in.
    mock_redshifts
        If the maps are the built-in mocks, their source redshifts.
    first_map
        A digest of the suite's first map, by which `join` knows the suite.
    """

    values: list[Array]
    parameters: dict[str, Array]
    realisations: list[Array]
    pipeline: Pipeline | None = None
    labels: dict[str, list[Array]] = field(default_factory=dict)
    area: dict[str, float] = field(default_factory=dict)
    coverage: dict[str, float] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    source: str = ""
    groups: list[Array] | None = None
    mock_redshifts: tuple[float, ...] = ()
    first_map: str = ""

    def __post_init__(self) -> None:
        if not self.values:
            raise InputError("summaries need at least one model")
        for i, rows in enumerate(self.values):
            if rows.ndim != 2 or rows.shape[1:] != self.values[0].shape[1:] or not rows.shape[1]:
                raise InputError(
                    f"values[{i}] has the shape {rows.shape}; each model needs an array "
                    "(realisations, bins), with the same bins"
                )
            if rows.dtype.kind not in "if" or not np.isfinite(rows).all():
                raise InputError(f"values[{i}] holds something other than finite numbers")
        for name, values in self.parameters.items():
            if values.shape != (len(self),) or not np.isfinite(values).all():
                raise InputError(f"{name} needs one finite value for each of {len(self)} models")
        by_row = {"realisations": self.realisations, "groups": self.groups or self.realisations}
        for name, arrays in (by_row | self.labels).items():
            shapes = [np.shape(own) for own in arrays if np.isfinite(own).all()]
            if shapes != [rows.shape[:1] for rows in self.values]:
                raise InputError(f"{name} needs one number for each row of each model")
        if self.pipeline and sum(s.size for s in self.pipeline.statistics) != self.n_bins:
            raise InputError("the values do not have the pipeline's bins")

    @classmethod
    def from_arrays(
        cls,
        values: Sequence[ArrayLike] | Array,
        parameters: Mapping[str, ArrayLike],
        realisations: Sequence[ArrayLike] | None = None,
        *,
        groups: Sequence[ArrayLike] | None = None,
    ) -> "Summaries":
        """Summaries of vectors that were made elsewhere.

        Parameters
        ----------
        values
            For each model, an array (realisations, bins). The lengths may differ.
        parameters
            For each name, one value per model; or for a nuisance that was drawn for each map, an
            array for each model with a value for each row.
        realisations
            For each model, the realisation number of each row. By default, 0, 1, 2, ...
        groups
            For each model, a number for each row, equal for maps that share their seeds or their sky.
        """
        given = [values, *values, *parameters.values()] if np.iterable(values) else []
        if any(map(np.ma.is_masked, given)):
            raise InputError("some values are under a NumPy mask; leave out those rows or bins")
        arrays = [np.asarray(rows) for rows in values]
        kinds = {rows.dtype.kind for rows in arrays}
        if kinds <= set("iubf"):
            arrays = [rows.astype(np.float64 if "f" in kinds else np.int64) for rows in arrays]
        if realisations is None:
            realisations = [np.arange(len(rows) if rows.ndim else 0) for rows in arrays]
        columns: dict[str, Any] = {str(name): column for name, column in parameters.items()}
        by_map = [
            name for name, own in columns.items() if np.iterable(own) and any(map(np.ndim, own))
        ]
        return cls(
            arrays,
            {name: np.array(own, float) for name, own in columns.items() if name not in by_map},
            [np.array(numbers, np.int64) for numbers in realisations],
            labels={name: [np.array(own, float) for own in columns[name]] for name in by_map},
            groups=None if groups is None else _numbered_groups(groups),
        )

    @classmethod
    def load(cls, path: PathLike, functions: Measures = ()) -> "Summaries":
        """Read a file that `save` wrote. Nothing that it names is imported or run.

        `functions` are any functions of your own, and networks with your own module, as you gave them to
        `measure`. Only measuring new maps needs them. Their names and versions must be those in the file.
        """
        with hdf5.reading(path, summaries_format.FORMAT) as file:
            return cls.restored(summaries_format.read(file), functions)

    @classmethod
    def restored(cls, stored: summaries_format.StoredSummaries, functions: Measures) -> "Summaries":
        pipeline = None
        if recipe := stored.pipeline:
            statistics = map(registry.from_config, recipe.statistics)
            statistics_now = supplied(statistics, listed(functions, recipe.survey))
            pipeline = Pipeline(recipe.survey, statistics_now, recipe.boundary, recipe.seed)
        fields: dict[str, Any] = stored._asdict() | {"pipeline": pipeline}
        return cls(**fields)

    def stored(self) -> summaries_format.StoredSummaries:
        recipe = None
        if pipeline := self.pipeline:
            configs = [statistic.config() for statistic in pipeline.statistics]
            recipe = summaries_format.StoredPipeline(
                pipeline.survey, configs, pipeline.boundary, pipeline.seed
            )
        return summaries_format.StoredSummaries(**vars(self))._replace(pipeline=recipe)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an HDF5 file. It appears only when it is complete."""
        summaries_format.write(path, self.stored(), overwrite)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Summaries: {len(self)} models, {self.n_maps} maps, {self.n_bins} bins>"

    @property
    def n_maps(self) -> int:
        return sum(map(len, self.values))

    @property
    def n_bins(self) -> int:
        return self.values[0].shape[1]

    @property
    def blocks(self) -> dict[str, slice]:
        """Where each statistic lies in the vector."""
        return self.pipeline.blocks if self.pipeline else {"values": slice(0, self.n_bins)}

    def model(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.parameters.items()}

    @property
    def priors(self) -> dict[str, Distribution]:
        """The priors of the survey's own parameters, such as ``noise_level``."""
        is_resolved = self.pipeline is not None and self.pipeline.survey.shape is not None
        return dict(self.pipeline.model.parameters) if self.pipeline and is_resolved else {}

    @property
    def model_indices(self) -> Array:
        """For every map, the position of its model."""
        return np.repeat(np.arange(len(self)), list(map(len, self.values)))

    def per_map(self, name: str) -> Array:
        """A parameter's value for every map, whether it belongs to the model or to the map."""
        if name in self.labels:
            return np.concatenate(self.labels[name])
        return with_s8(self.parameters)[name][self.model_indices]

    def to_arrays(self, names: Sequence[str] | None = None) -> tuple[Array, Array]:
        """theta (maps, parameters) and x (maps, bins), as sbi and its like take them.

        By default, theta has the columns of `varying`.
        """
        known = with_s8(self.parameters) | {name: self.per_map(name) for name in self.labels}
        chosen = (
            fitted_names(known, [names] if isinstance(names, str) else names)
            if names
            else self.varying
        )
        theta = np.column_stack([self.per_map(name) for name in chosen])
        return theta, np.concatenate(self.values, dtype=float)

    @property
    def varying(self) -> list[str]:
        """The parameters that vary and do not follow from the others, and then the labels."""
        labels = [name for name in self.labels if np.ptp(self.per_map(name)) > 0]
        has_models = any(np.ptp(values) for values in self.parameters.values())
        return (fitted_names(self.parameters) if has_models or not labels else []) + labels

    def columns(self, *names: str) -> Array:
        """The positions in the vector of these statistics, which may be patterns as in `select`."""
        blocks = self.blocks
        every = np.arange(self.n_bins)
        return np.concatenate([every[blocks[name]] for name in cuts.named(list(blocks), names)])

    def select(self, *names: str) -> "Summaries":
        """Keep only these statistics. In a name, ``*`` stands for any text, as in ``height*``."""
        chosen = cuts.named(list(self.blocks), names)
        if self.pipeline is None:
            return self
        by_name = {statistic.name: statistic for statistic in self.pipeline.statistics}
        return self._keeping([by_name[name] for name in chosen], self.columns(*chosen))

    def cut(
        self,
        *,
        scales: cuts.Limits | None = None,
        multipoles: cuts.Limits | None = None,
        snr: cuts.Limits | None = None,
    ) -> "Summaries":
        """Keep only the bins that lie wholly within these limits, each (low, high). Either may be None.

        New maps are then measured with the same cuts.

        Parameters
        ----------
        scales
            The smoothing in arcmin, of all but power spectra. It is 0 if there is none. Scattering
            reaches from there to every larger scale, so it is kept or left out whole.
        multipoles
            The bands of power spectra.
        snr
            The bins of peak heights, minima or pixels, and thresholds, that are in units of the noise.
        """
        if self.pipeline is None:
            raise InputError(
                "these vectors are from another tool, so their bins have no scales to cut"
            )
        limits = {"scales": scales, "multipoles": multipoles, "snr": snr}
        return self._keeping(*cuts.within(self.pipeline.statistics, limits))

    def _keeping(self, statistics: Sequence[Statistic], columns: Array) -> "Summaries":
        assert self.pipeline is not None
        names = [statistic.name for statistic in statistics]
        whole = [s.name for s in statistics if s in self.pipeline.statistics]
        return replace(
            self,
            values=[rows[:, columns] for rows in self.values],
            pipeline=replace(self.pipeline, statistics=tuple(statistics)),
            area={name: pixels for name, pixels in self.area.items() if name in names},
            coverage={name: share for name, share in self.coverage.items() if name in whole},
        )

    def _rearranged(
        self, change: Callable[[list[Array]], list[Array]], parameters: dict[str, Array]
    ) -> "Summaries":
        """With the same change to everything that has a value for each row."""
        return replace(
            self,
            values=change(self.values),
            parameters=parameters,
            realisations=change(self.realisations),
            labels={name: change(arrays) for name, arrays in self.labels.items()},
            groups=self.groups and change(self.groups),
        )

    def take(self, models: Sequence[int] | Array | slice) -> "Summaries":
        """Keep only the models at these positions."""
        places = np.arange(len(self))[models]
        parameters = {name: values[places] for name, values in self.parameters.items()}
        return self._rearranged(lambda arrays: [arrays[i] for i in places], parameters)

    def without(self, *cosmologies: Cosmology) -> "Summaries":
        """Leave out cosmologies, each a pair (omega_m, sigma_8) or a mapping of names to values."""
        dropped = {i for wanted in cosmologies for i in matching(self.parameters, wanted)}
        return self.take([i for i in range(len(self)) if i not in dropped])

    def with_parameters(self, names: Sequence[str] | None) -> "Summaries":
        """Keep only these parameters, or with None all of them.

        Models that then coincide become one, and what the others did becomes part of its scatter.
        """
        if not names:
            return self
        known = with_s8(self.parameters)
        chosen = {
            n: known[n] for n in fitted_names(known, [names] if isinstance(names, str) else names)
        }
        groups = defaultdict(list)
        for i, point in enumerate(zip(*chosen.values(), strict=True)):
            groups[point].append(i)

        def joined(arrays: list[Array]) -> list[Array]:
            return [np.concatenate([arrays[i] for i in group]) for group in groups.values()]

        return self._rearranged(joined, dict(zip(chosen, np.transpose(list(groups)), strict=True)))

    def with_realisations(self, numbers: ArrayLike) -> "Summaries":
        """Keep only the rows with these realisation numbers."""
        return self.with_rows(np.isin(np.concatenate(self.realisations), numbers))

    def with_rows(self, is_kept: Array) -> "Summaries":
        """Keep only some maps, given a boolean for every one. A model may be left with none."""
        keep = np.split(is_kept, np.cumsum([len(rows) for rows in self.values])[:-1])

        def kept(arrays: list[Array]) -> list[Array]:
            return [rows if k.all() else rows[k] for rows, k in zip(arrays, keep, strict=True)]

        return self._rearranged(kept, self.parameters)

    def without_empty(self) -> "Summaries":
        """Leave out the models that have no maps."""
        present = [i for i, rows in enumerate(self.values) if len(rows)]
        return self if len(present) == len(self) else self.take(present)

    def check_coverage(self) -> None:
        for s in self.pipeline.statistics if self.pipeline else ():
            if (share := self.coverage.get(s.name, 1)) < _LEAST_COVERAGE:
                warn(
                    f"the bins of {s.name} hold only {share:.1%} of the {s.counted}; "
                    "unless that is meant, measure again with the default bins"
                )

    def measure(
        self,
        maps: ArrayLike | Sequence[ArrayLike],
        pixel_arcmin: float | None = None,
        *,
        add_noise: bool = False,
        seed: int | None = None,
        threads: int | None = None,
        device: str | None = None,
    ) -> Array:
        """The data vectors (..., bins) of observed maps, made just as these summaries were.

        A map of another scale, shape or usable area is refused. Observed maps already have their
        noise; `add_noise` is for a simulated map that stands in for one, and `seed` replaces the
        simulations' seed for it.
        """
        pipeline = self.pipeline
        if pipeline is None or pipeline.survey.shape is None:
            raise InputError(
                "these summaries are not of a suite of like maps, so none can be compared"
            )
        where = _native.Where(threads=threads, device=device)
        seed = pipeline.seed if seed is None else seed
        model = pipeline.model
        singles, leading = as_maps(maps, pixel_arcmin, len(model.shape))
        rows = np.empty((len(singles), self.n_bins), self.values[0].dtype)
        for i, kappa in enumerate(singles):
            batch = (
                model.stand_in(kappa, seed, **where) if add_noise else model.accept(kappa, **where)
            )
            measured = pipeline.measurer(batch)
            shares = measured.area[0] / [self.area[s.name] for s in pipeline.statistics]
            share = shares[np.abs(shares - 1).argmax()]
            if abs(share - 1) > AREA_TOLERANCE:
                raise InputError(
                    f"{kappa.name} has another mask: its usable area is {share:.1%} of the "
                    "simulations'. Measure them with its mask (`mask=`)"
                )
            for experience in pipeline.experiences:
                experience.check_maps(batch.data, kappa.name)
            check_finite(measured.values[0], pipeline, kappa.name)
            rows[i] = measured.values[0]
        return rows.reshape(*leading, self.n_bins)
