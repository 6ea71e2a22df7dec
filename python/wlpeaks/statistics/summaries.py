"""The data vectors of a suite, with all that is needed to measure another map in the same way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks import _native
from wlpeaks._types import Array, Cosmology, PathLike
from wlpeaks.errors import InputError, warn
from wlpeaks.io import hdf5
from wlpeaks.io.formats import summaries as summaries_format
from wlpeaks.parameters import fitted_names, matching, with_s8
from wlpeaks.sky.maps import as_maps
from wlpeaks.statistics import registry
from wlpeaks.statistics.custom import supplied
from wlpeaks.statistics.pipeline import Pipeline
from wlpeaks.statistics.presets import Measures, listed

AREA_TOLERANCE = 0.01
_LEAST_COVERAGE = 0.5


def check_finite(vector: Array, pipeline: Pipeline, map_name: str) -> None:
    for name, block in pipeline.blocks.items():
        if not np.isfinite(vector[block]).all():
            raise InputError(f"{name} gives NaN or infinity for {map_name}")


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
        if [r.shape for r in self.realisations] != [v.shape[:1] for v in self.values]:
            raise InputError("realisations needs one number for each row of each model")
        if self.pipeline and sum(s.size for s in self.pipeline.statistics) != self.n_bins:
            raise InputError("the values do not have the pipeline's bins")

    @classmethod
    def from_arrays(
        cls,
        values: Sequence[ArrayLike] | Array,
        parameters: Mapping[str, ArrayLike],
        realisations: Sequence[ArrayLike] | None = None,
    ) -> "Summaries":
        """Summaries of vectors that were made elsewhere.

        Parameters
        ----------
        values
            For each model, an array (realisations, bins). The lengths may differ.
        parameters
            For each name, one value per model.
        realisations
            For each model, the realisation number of each row. By default, 0, 1, 2, ...
        """
        arrays = [np.asarray(rows) for rows in values]
        kinds = {rows.dtype.kind for rows in arrays}
        if kinds <= set("iubf"):
            arrays = [rows.astype(np.float64 if "f" in kinds else np.int64) for rows in arrays]
        if realisations is None:
            realisations = [np.arange(len(rows) if rows.ndim else 0) for rows in arrays]
        return cls(
            arrays,
            {str(name): np.array(column, float) for name, column in parameters.items()},
            [np.array(numbers, np.int64) for numbers in realisations],
        )

    @classmethod
    def load(cls, path: PathLike, functions: Measures = ()) -> "Summaries":
        """Read a file that `save` wrote. Nothing that it names is imported or run.

        `functions` are any statistics of your own, as you gave them to `measure`. Only measuring new
        maps needs them. Their names and versions must be those in the file.
        """
        with hdf5.reading(path, summaries_format.FORMAT) as file:
            stored = summaries_format.read(file)
            pipeline = None
            if recipe := stored.pipeline:
                statistics = map(registry.from_config, recipe.statistics)
                statistics_now = supplied(statistics, listed(functions, recipe.survey))
                pipeline = Pipeline(recipe.survey, statistics_now, recipe.boundary, recipe.seed)
            fields: dict[str, Any] = stored._asdict() | {"pipeline": pipeline}
            return cls(**fields)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an HDF5 file. It appears only when it is complete."""
        recipe = None
        if pipeline := self.pipeline:
            configs = [statistic.config() for statistic in pipeline.statistics]
            recipe = summaries_format.StoredPipeline(
                pipeline.survey, configs, pipeline.boundary, pipeline.seed
            )
        stored = summaries_format.StoredSummaries(**vars(self))._replace(pipeline=recipe)
        summaries_format.write(path, stored, overwrite)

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

    def columns(self, *names: str) -> Array:
        """The positions in the vector of these statistics."""
        blocks = self.blocks
        if not names or not set(names) <= set(blocks):
            raise InputError(f"cannot select {', '.join(names)}; choose from {', '.join(blocks)}")
        return np.concatenate([np.arange(self.n_bins)[blocks[name]] for name in names])

    def select(self, *names: str) -> "Summaries":
        """Keep only these statistics."""
        columns = self.columns(*names)
        if self.pipeline is None:
            return self
        by_name = {statistic.name: statistic for statistic in self.pipeline.statistics}
        pipeline = replace(self.pipeline, statistics=tuple(by_name[name] for name in names))
        return replace(
            self,
            values=[rows[:, columns] for rows in self.values],
            pipeline=pipeline,
            area={name: pixels for name, pixels in self.area.items() if name in names},
            coverage={name: share for name, share in self.coverage.items() if name in names},
        )

    def take(self, models: Sequence[int] | Array | slice) -> "Summaries":
        """Keep only the models at these positions."""
        models = np.arange(len(self))[models]
        return replace(
            self,
            values=[self.values[i] for i in models],
            parameters={name: values[models] for name, values in self.parameters.items()},
            realisations=[self.realisations[i] for i in models],
            labels={name: [rows[i] for i in models] for name, rows in self.labels.items()},
        )

    def without(self, *cosmologies: Cosmology) -> "Summaries":
        """Leave out cosmologies, each a pair (omega_m, sigma_8) or a mapping of names to values."""
        dropped = {i for wanted in cosmologies for i in matching(self.parameters, wanted)}
        return self.take([i for i in range(len(self)) if i not in dropped])

    def with_parameters(self, names: Sequence[str] | None) -> "Summaries":
        """Keep only these parameters, or with None all of them.

        Models that then coincide become one, and what the others did becomes part of its scatter.
        """
        if names is None:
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

        return replace(
            self,
            values=joined(self.values),
            parameters=dict(zip(chosen, np.transpose(list(groups)), strict=True)),
            realisations=joined(self.realisations),
            labels={name: joined(arrays) for name, arrays in self.labels.items()},
        )

    def with_realisations(self, numbers: ArrayLike) -> "Summaries":
        """Keep only the rows with these realisation numbers."""
        keep = [np.isin(present, numbers) for present in self.realisations]

        def kept(arrays: list[Array]) -> list[Array]:
            return [rows[k] for rows, k in zip(arrays, keep, strict=True)]

        labels = {name: kept(arrays) for name, arrays in self.labels.items()}
        return replace(
            self, values=kept(self.values), realisations=kept(self.realisations), labels=labels
        )

    def check_coverage(self) -> None:
        for name, share in self.coverage.items():
            if share < _LEAST_COVERAGE:
                warn(
                    f"the bins of {name} hold only {share:.1%} of the peaks; "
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
            batch = model.stand_in(kappa, seed, where) if add_noise else model.accept(kappa, where)
            measured = pipeline.measurer(batch)
            shares = measured.area[0] / [self.area[s.name] for s in pipeline.statistics]
            share = shares[np.abs(shares - 1).argmax()]
            if abs(share - 1) > AREA_TOLERANCE:
                raise InputError(
                    f"{kappa.name} has another mask: its usable area is {share:.1%} of the "
                    "simulations'. Measure them with its mask (`mask=`)"
                )
            check_finite(measured.values[0], pipeline, kappa.name)
            rows[i] = measured.values[0]
        return rows.reshape(*leading, self.n_bins)
