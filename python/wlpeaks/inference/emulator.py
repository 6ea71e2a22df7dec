"""A smooth model of the data vector over the parameters, and posteriors from it."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wlpeaks._types import Array, Cosmology, PathLike
from wlpeaks.errors import InputError, one_of, positive_number, valid_seed, warn, whole_number
from wlpeaks.inference import limits, sampling
from wlpeaks.inference.building import Built, build, restore, stored
from wlpeaks.inference.goodness import WholeVector
from wlpeaks.inference.likelihood import Likelihood, Locator, jacobians
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.priors import Prior, Priors
from wlpeaks.inference.region import Region
from wlpeaks.inference.theta import Points, Theta, by_name, completed
from wlpeaks.inference.threads import blas_threads
from wlpeaks.inference.vectors import data_vectors
from wlpeaks.io import hdf5
from wlpeaks.io.formats import emulator as emulator_format
from wlpeaks.parameters import describe, with_s8
from wlpeaks.statistics.presets import Measures
from wlpeaks.statistics.summaries import Summaries


class Emulator:
    """Posteriors from a Gaussian process through the simulations' compressed means.

    Every parameter that varies is modelled and marginalised, unless it follows from the others. The
    default prior is flat inside the convex hull of the cosmologies and the box of the nuisances,
    times the priors of the survey's own parameters. The manual's page on the statistical model has
    the equations.

    Parameters
    ----------
    parameters
        Those to fit, in this order; S8 may stand for sigma_8. A nuisance that is left out is still
        marginalised. What a cosmological parameter that is left out does counts as scatter.
    covariance
        The summaries of further maps, measured in the same way, that serve only the covariance.
        They need no parameters, and their mean is not used.

    Attributes
    ----------
    names
        The fitted parameters, in the order of the columns of `log_likelihood` and `fisher`.
    compression
        Maps a data vector to the components that are emulated.
    outliers
        The cosmologies that were left out because their neighbours contradict them.
    """

    def __init__(
        self,
        summaries: Summaries,
        parameters: Sequence[str] | None = None,
        covariance: Summaries | None = None,
    ) -> None:
        self._adopt(build(summaries, parameters, covariance))
        if self.outliers:
            listed = "; ".join(map(describe, self.outliers))
            warn(f"the emulator leaves out what its neighbours contradict: {listed}")

    def _adopt(self, built: Built) -> None:
        vars(self).clear()
        self._built = built
        self._surrogate = built.surrogate
        self._all = built.surrogate.design.names
        self.summaries = built.summaries
        self.names = built.names
        self.compression = built.compression
        self.outliers = built.outliers
        self.region = Region(built.surrogate.design)
        self._width = self.region.high - self.region.low
        self._default_priors = self._priors(None, None)

    def __repr__(self) -> str:
        design = self._surrogate.design
        return (
            f"<Emulator of {', '.join(self.names)}: {design.simulated} cosmologies, "
            f"{self.summaries.n_bins} bins in {self.compression.size} components>"
        )

    @property
    def covariance_set(self) -> Summaries | None:
        """What was given as `covariance`."""
        return self._built.covariance

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an HDF5 file with the summaries, and all that was slow to work out from them."""
        emulator_format.write(path, stored(self._built), overwrite)

    @classmethod
    def load(cls, path: PathLike, functions: Measures = ()) -> "Emulator":
        """Read a file that `save` wrote. `functions` are as in `Summaries.load`."""
        emulator = object.__new__(cls)
        with hdf5.reading(path, emulator_format.FORMAT) as file:
            emulator._adopt(restore(emulator_format.read(file), functions))
        return emulator

    def without(self, cosmology: Cosmology) -> "Emulator":
        """This emulator refitted without a cosmology, with the same compression and length scales."""
        reduced = copy.copy(self)
        reduced._adopt(self._built.without(cosmology))
        return reduced

    @property
    def leave_one_out_errors(self) -> Array:
        """(cosmologies, components): the leave-one-out residuals, in units of one map's scatter."""
        return self._surrogate.means.process.fit.errors

    @cached_property
    def _locate(self) -> Locator:
        return Locator(self._surrogate, self.region)

    @cached_property
    def _whole(self) -> WholeVector:
        return WholeVector(self._surrogate, self._built.rows())

    def _priors(
        self, given: Mapping[str, Prior] | None, fixed: Mapping[str, float] | None
    ) -> Priors:
        survey = {k: v for k, v in self.summaries.priors.items() if k in self._all}
        return Priors(self._all, self.region, [survey, given or {}], fixed)

    def _points(self, theta: Theta) -> Points:
        design, usual = self._surrogate.design, self._default_priors.as_gaussian[0]
        named = by_name(theta, self.names, design)
        return completed(named, design, usual, self.summaries.parameters)

    def _simulated_points(
        self, theta: Theta, single: bool = False
    ) -> tuple[Array, tuple[int, ...]]:
        points, leading, _ = self._points(theta)
        if single and leading:
            raise InputError("theta needs one value of each parameter")
        slack = 0.02 * self._width
        is_inside = (points >= self.region.low - slack) & (points <= self.region.high + slack)
        for i in np.flatnonzero(~is_inside.all(axis=0)):
            raise InputError(
                f"{self._all[i]} was simulated only from {self.region.low[i]:g} to {self.region.high[i]:g}"
            )
        return points, leading

    def model(self, theta: Theta) -> Array:
        """The mean vector (..., bins). A nuisance that `theta` leaves out has its prior's mean.

        `theta` is a mapping from names to values, or an array (..., len(names)).
        """
        points, leading = self._simulated_points(theta)
        return self._whole.model(points).reshape(*leading, -1)

    def covariance(self, theta: Theta, n_maps: float = 1) -> Array:
        """The covariance (bins, bins) of the mean of so many maps, without the emulator's own error."""
        point, _ = self._simulated_points(theta, single=True)
        return self._whole.covariance(point) / positive_number("n_maps", n_maps)

    def residuals(self, y: ArrayLike, theta: Theta, n_maps: float = 1) -> Array:
        """The data less the model, over each bin's standard deviation with the emulator's own error."""
        point, _ = self._simulated_points(theta, single=True)
        sigma = self._whole.sigma(point, positive_number("n_maps", n_maps))
        return (self._vector(y) - self._whole.model(point)[0]) / sigma

    def fisher(self, theta: Theta, n_maps: float = 1) -> Array:
        """The Fisher matrix of `names` for so many maps, without their priors or the emulator's error.

        Notes
        -----
        For the k components' mean mu, and their covariance C with N degrees of freedom::

            F_ij = n (N - k - 1) / N  dmu/dtheta_i' C^-1 dmu/dtheta_j

        The factor is that of Hartlap, Simon & Schneider (2007). The compression has not seen the maps
        whose derivatives it takes, so their noise adds no false information (Coulton & Wandelt 2023).
        """
        point, _ = self._simulated_points(theta, single=True)
        (slopes,) = jacobians(self._surrogate, point, 1e-4 * self._width)[1]
        maps = self._surrogate.near(point).maps
        hartlap = max(maps.dof - self.compression.size - 1, 1) / max(maps.dof, 1)
        covariance = (
            self._surrogate(point)[1] * maps.per_map / hartlap / positive_number("n_maps", n_maps)
        )
        hidden = [i for i, name in enumerate(self._all) if name not in self.names]
        covariance += self._covariance_from(hidden, slopes)
        shown = slopes[[self._all.index(name) for name in self.names]]
        return shown @ np.linalg.solve(covariance, shown.T)

    def _covariance_from(self, nuisances: list[int], slopes: Array) -> Array:
        """What marginalises these parameters, for a linear response and Gaussian priors."""
        variances = self._default_priors.as_gaussian[1][nuisances]
        return slopes[nuisances].T * variances @ slopes[nuisances]

    def _vector(self, y: ArrayLike) -> Array:
        rows, leading = data_vectors(y, self.summaries.n_bins)
        if leading:
            raise InputError(
                f"a posterior is of one data vector; average these {len(rows)} and give n_maps"
            )
        return rows[0]

    def _likelihood(self, y: Array, n_maps: float, omitted: list[int]) -> Likelihood:
        data = self.compression(y)
        cloud = self._locate(data, positive_number("n_maps", n_maps))
        extra: Array | float = 0.0
        if omitted:
            slopes = jacobians(self._surrogate, cloud, 1e-4 * self._width)[1].mean(axis=0)
            extra = self._covariance_from(omitted, slopes)
        return Likelihood(data, self._surrogate.near(cloud), n_maps, len(self._all), extra)

    @blas_threads(1)
    def log_likelihood(self, theta: Theta, y: ArrayLike, n_maps: float = 1) -> Array:
        """The log-likelihood, up to a constant, for other samplers. It is -inf outside the simulations.

        `theta` is an array (..., len(names)), or a mapping from the names to arrays. Nuisances that
        it leaves out are marginalised, to first order.
        """
        points, leading, omitted = self._points(theta)
        likelihood = self._likelihood(self._vector(y), n_maps, omitted)
        result = np.full(len(points), -np.inf)
        inside = self.region.contains(points)
        result[inside] = likelihood(*self._surrogate(points[inside]))
        return result.reshape(leading)

    def _sample(
        self, likelihood: Likelihood, priors: Priors, sampler: str, wanted: int, seed: int
    ) -> sampling.Samples:
        def log_density(points: Array) -> Array:
            result = priors(points)
            allowed = np.isfinite(result)
            result[allowed] += likelihood(*self._surrogate(priors.complete(points[allowed])))
            return result

        start, log_prior = priors.start
        is_usual = priors is self._default_priors
        predicted = self._usual_start if is_usual else self._surrogate(priors.complete(start))
        density = log_prior + likelihood(*predicted)
        if sampler != "emcee":
            samples = sampling.importance_sample(log_density, start, density, wanted)
            size = sampling.effective_size(samples.weights)
            if size >= min(wanted, sampling.ENOUGH_SAMPLES) / 3:
                return samples
            if sampler == "importance":
                warn(f"the posterior has only {size:.0f} effective samples; try `sampler='emcee'`")
                return samples
            start, density = samples.points, samples.log_density
        return sampling.ensemble_sample(log_density, start, density, seed)

    @cached_property
    def _usual_start(self) -> tuple[Array, Array]:
        return self._surrogate(self._default_priors.start[0])

    @blas_threads(1)
    def _posterior(
        self,
        y: Array,
        n_maps: float,
        space: Priors,
        how: tuple[str, int, int],
        test_fit: bool,
    ) -> Posterior:
        likelihood = self._likelihood(y, n_maps, [])
        found = self._sample(likelihood, space, *how)
        line = limits.Linearised.over(found, space, self._surrogate, likelihood.data)
        constrained = limits.constrained(found, space, likelihood, line)
        shares = limits.suite_share(space, likelihood, line)
        columns = space.named(found.points)
        derived = tuple(name for name in columns if name not in self._all)
        shown = [name for name in (*self.names, *derived) if name in columns]
        if not shown:
            raise InputError("every parameter is fixed, so there is nothing to infer")
        quality = dict.fromkeys(("chi2", "dof", "p_value"), np.nan)
        if test_fit:
            best = space.complete(found.points[[found.log_density.argmax()]])
            fitted = [i for i in space.columns if constrained[self._all[i]]]
            steps = np.diag(1e-3 * self._width)[fitted]
            quality = self._whole.goodness_of_fit(y, likelihood, best, steps)
        some = slice(None, None, len(found.points) // 1024 + 1)
        is_outer = self.region.is_outermost(space.complete(found.points[some]))
        return Posterior(
            samples={name: columns[name] for name in shown},
            weights=found.weights,
            log_density=found.log_density,
            derived=derived,
            edge_share=float(np.average(is_outer, weights=found.weights[some])),
            constrained={name: constrained[name] for name in shown},
            ranges={name: space.range_of(name, columns[name]) for name in shown},
            suite_share={name: shares[name] for name in shown},
            fixed=space.fixed,
            mock_redshifts=self.summaries.mock_redshifts,
            **quality,
        )

    def posterior(
        self,
        y: ArrayLike,
        n_maps: float = 1,
        *,
        priors: Mapping[str, Prior] | None = None,
        fixed: Mapping[str, float] | None = None,
        sampler: str = "auto",
        samples: int = 3000,
        seed: int = 0,
        quiet: bool = False,
        test_fit: bool = True,
    ) -> Posterior:
        """The posterior for one data vector.

        Parameters
        ----------
        y, n_maps
            The mean vector of this many independent maps. For an area, use `Survey.maps_in`.
        priors
            For any parameter, S8 too: a range (low, high), a distribution of `scipy.stats`, or a list
            of those. They multiply each other and the default prior.
        fixed
            The values of parameters that are known.
        sampler
            ``importance``, ``emcee``, or ``auto`` for the first unless it fails.
        samples
            The effective sample size that importance sampling aims for. Means need only about 300.
        quiet
            Whether to skip the warnings about a bad fit or the prior's edge.
        test_fit
            Whether to work out chi2 and the p-value, which are otherwise NaN.
        """
        space = self._priors(priors, fixed) if priors or fixed else self._default_priors
        how = (
            one_of("sampler", sampler, ("auto", "importance", "emcee")),
            whole_number("samples", samples, 1, 10**6),
            valid_seed(seed),
        )
        result = self._posterior(self._vector(y), n_maps, space, how, test_fit)
        if not quiet and not result.good_fit:
            warn(
                f"bad fit (p = {result.p_value:.1g}): no cosmology looks like these data, "
                "so do not trust the posterior"
            )
        if not quiet and result.at_edge:
            warn(
                "the posterior piles up at the edge of the simulated region; the truth may lie outside it"
            )
        return result

    def predict(self, y: ArrayLike, n_maps: float = 1) -> dict[str, Array]:
        """The posterior means of vectors (..., bins), as an array (...) for each name."""
        rows, leading = data_vectors(y, self.summaries.n_bins)
        how: dict[str, Any] = {"samples": sampling.ENOUGH_SAMPLES, "quiet": True, "test_fit": False}
        means = [self.posterior(row, n_maps, **how).mean for row in rows]
        names = with_s8(dict.fromkeys(self.names, 1.0))
        return {name: np.reshape([mean[name] for mean in means], leading) for name in names}
