"""A smooth model of the data vector over the parameters, and posteriors from it."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from wlpeaks._runtime import progress
from wlpeaks._types import Array, Cosmology
from wlpeaks.errors import InputError, one_of, positive_number, valid_seed, warn, whole_number
from wlpeaks.inference import sampling
from wlpeaks.inference.compression import Compression
from wlpeaks.inference.likelihood import Likelihood, Scatter
from wlpeaks.inference.posterior import Posterior
from wlpeaks.inference.priors import Prior, Region, log_prior
from wlpeaks.inference.regression import GaussianProcess, choose_coordinates
from wlpeaks.inference.vectors import check_summaries, data_vectors
from wlpeaks.parameters import describe, fitted_names, matching, with_s8
from wlpeaks.statistics.summaries import Summaries

MAX_MODELS = 5000
_MAX_DIMS_FOR_IMPORTANCE = 4
_ROWS_FOR_COVARIANCE = 3000  # Neighbouring cosmologies are pooled until they have this many maps.
_NEIGHBOURS = 12
_OUTLIER_SIGMAS = 6
_SIGMA_PER_MAD = 1.48  # A Gaussian's standard deviation over its median absolute deviation.
_GRID_POINTS = {1: 2**12, 2: 2**14, 3: 2**16, 4: 2**17}  # By the number of parameters.


class Emulator:
    """Posteriors from a Gaussian process through the simulations' compressed means.

    Every parameter that varies is modelled, unless `parameters` chooses among them, so each result
    is marginalised over the others. The
    covariance is that of the simulations nearest the data, plus the emulator's leave-one-out error
    there. The default prior is flat inside the convex hull of the simulations.

    Attributes
    ----------
    names
        The modelled parameters, in the order of the columns of `log_likelihood`.
    compression
        Maps a data vector to the components that are emulated.
    outliers
        The simulations that were left out because their neighbours contradict them.

    Notes
    -----
    The compressed mean of n maps has the covariance::

        C = C_map / n + C_labels + C_emulator
        C_emulator = [E - C_map / N + S]_+ + S

    C_map is the covariance of one map, pooled over the nearest cosmologies and corrected for the
    compression's overfitting. C_labels is the part that is explained by labels that vary from map
    to map. E is the mean outer product of the 12 nearest leave-one-out residuals, with its
    off-diagonal terms scaled by 0.7. N is the number of realisations of a cosmology, and S is the
    noise that the means share through common seeds. [.]_+ sets negative eigenvalues to zero.

    The likelihood is the multivariate Student-t of Sellentin & Heavens (2016).
    """

    def __init__(self, summaries: Summaries, parameters: Sequence[str] | None = None) -> None:
        check_summaries(summaries)
        summaries = summaries.with_parameters(parameters)
        self.names = fitted_names(summaries.parameters)
        dims = len(self.names)
        counts = [len(rows) for rows in summaries.values]
        if not dims + 2 <= len(summaries) <= MAX_MODELS:
            raise InputError(
                f"an emulator of {dims} parameter(s) needs from {dims + 2} to {MAX_MODELS:,} cosmologies, "
                f"not {len(summaries)}; the nearest template (`estimator='template'`) needs only two"
            )
        if min(counts) < 2 or np.median(counts) < dims + 4:
            model = describe(summaries.model(int(np.argmin(counts))))
            raise InputError(
                f"an emulator needs about {dims + 4} or more realisations of each cosmology, "
                f"and the one with {model} has {min(counts)}"
            )
        self.outliers: list[dict[str, float]] = []
        with threadpool_limits(1, "blas"):  # On such small matrices, threads triple the time.
            self._build(summaries)
            _ = self._grid  # Fill the cache under the same limit.

    def _build(self, summaries: Summaries) -> None:
        self.compression = Compression.of(summaries, len(self.names))
        points = np.column_stack([summaries.parameters[name] for name in self.names])
        means = np.array([rows.mean(axis=0) for rows in summaries.values])
        self._coordinates = choose_coordinates(points, self.compression(means))
        self._fit(summaries, points, means)
        while len(self.outliers) < len(summaries) // 20 and (worst := self._outlier()) is not None:
            self.outliers.append(self.summaries.model(worst))
            self._drop(worst)
        if self.outliers:
            self._coordinates = choose_coordinates(self._points, self._means)
            self._fit(self.summaries, self._points, self._full_means)
            progress.note(
                "The emulator leaves out what its neighbours contradict: "
                f"{'; '.join(map(describe, self.outliers))}"
            )

    def _outlier(self) -> int | None:
        """An interior simulation that misses the others' prediction far more than its neighbours do."""
        errors = np.abs(self._process.errors)
        standardised = errors / self._process.error_scales
        local_median = np.array(
            [np.median(standardised[self._nearest(i)], axis=0) for i in range(len(errors))]
        )
        robust_sigma = _SIGMA_PER_MAD * np.maximum(local_median, np.median(standardised, axis=0))
        standard_error = np.array([[len(rows) ** -0.5] for rows in self.summaries.values])
        # A residual must be large beside both its neighbours' and the noise of its own mean.
        sigmas = np.minimum(
            standardised / np.maximum(robust_sigma, 1e-300), errors / standard_error
        )
        score = sigmas.max(axis=1)
        score[self.region.reach(self._points) > 0.8] = 0
        return int(score.argmax()) if score.max() > _OUTLIER_SIGMAS else None

    def _nearest(self, model: int) -> Array:
        distances = ((self._means - self._means[model]) ** 2).sum(axis=1)
        return np.argsort(distances, kind="stable")[:_NEIGHBOURS]

    def _drop(self, model: int) -> None:
        others = np.delete(np.arange(len(self._points)), model)
        if len(others) < len(self.names) + 2:
            raise InputError("there are too few cosmologies to leave one out")
        self._fit(self.summaries.take(others), self._points[others], self._full_means[others])

    def _fit(self, summaries: Summaries, points: Array, means: Array) -> None:
        self.summaries = summaries
        self._points = points
        self._full_means = means
        self._means = self.compression(means)
        self.region = Region(points)
        self._process = GaussianProcess(points, self._means, self._coordinates)
        self._scatters: dict[int, Scatter] = {}
        self.__dict__.pop("_grid", None)

    def without(self, cosmology: Cosmology) -> "Emulator":
        """This emulator refitted without one cosmology, with the same compression and length scales."""
        reduced = copy.copy(self)
        if cosmology not in self.outliers:
            reduced._drop(int(matching(self.summaries.parameters, cosmology)[0]))
        return reduced

    @property
    def leave_one_out_errors(self) -> Array:
        """(cosmologies, components): the leave-one-out residuals, in units of one map's scatter."""
        return self._process.errors

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Quasi-Monte Carlo points that fill the region, and the emulated means there."""
        points = self.region.fill(_GRID_POINTS.get(len(self.names), 2**13))
        return points, np.asfortranarray(self._process(points))

    def _edge_share(self, points: Array, weights: Array) -> float:
        """The share of a posterior that lies in the outermost tenth of the region's volume."""
        thinned = slice(None, None, len(points) // 2048 + 1)
        is_outer = self.region.reach(points[thinned]) > 0.9 ** (1 / len(self.names))
        return float(np.average(is_outer, weights=weights[thinned]))

    def _residuals(self, model: int) -> tuple[Array, Array]:
        """A model's rows about their mean, regressed on its per-map labels: (residual, fitted)."""
        rows = self.summaries.values[model] - self._full_means[model]
        explained = np.zeros_like(rows)
        labels = [arrays[model] - arrays[model].mean() for arrays in self.summaries.labels.values()]
        if labels and len(rows) > 4 * len(labels):
            design = np.column_stack(labels)
            explained = design @ np.linalg.lstsq(design, rows, rcond=None)[0]
        return rows - explained, explained

    def _model_error(self, nearest: Array, noise: Array, realisations: int) -> Array:
        """C_emulator of the class's notes, among these models. `noise` is C_map / N."""
        errors = self._process.errors[nearest]
        scales = self._process.error_scales[nearest]
        # Without a boundary point the process must extrapolate to it, which the full fit never
        # does. Such residuals are scaled down to the median expected size.
        errors = errors * np.minimum(np.median(scales, axis=0) / scales, 1)
        leave_one_out = errors.T @ errors / len(errors)
        # So few residuals cannot fix every correlation, so shrink towards the diagonal.
        leave_one_out = 0.7 * leave_one_out + 0.3 * np.diag(np.diag(leave_one_out))
        # A residual includes the independent noise of the left-out mean, which is not the
        # emulator's error. It misses the noise that common seeds put into every mean, which is.
        numbers = np.concatenate([self.summaries.realisations[i] for i in nearest])
        rows = np.concatenate([self.compression(self._residuals(i)[0]) for i in nearest])
        _, group, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        averages = np.array([np.bincount(group, column) / sizes for column in rows.T])
        shared = averages @ averages.T / len(sizes) / realisations
        values, axes = np.linalg.eigh(leave_one_out - noise + shared)
        return axes * np.maximum(values, 0) @ axes.T + shared

    def _scatter(self, anchor: int) -> Scatter:
        """The covariances near one simulated cosmology."""
        if anchor not in self._scatters:
            self._scatters[anchor] = self._estimate_scatter(self._nearest(anchor))
        return self._scatters[anchor]

    def _estimate_scatter(self, nearest: Array) -> Scatter:
        compress = self.compression
        counts = np.array([len(self.summaries.values[i]) for i in nearest])
        enough = np.searchsorted(np.cumsum(counts), _ROWS_FOR_COVARIANCE) + 1
        pooled = nearest[: min(enough, len(self._means) // 3 + 1)]
        parts = [self._residuals(model) for model in pooled]
        residuals = np.concatenate([residual for residual, _ in parts])
        from_labels = np.concatenate([fitted for _, fitted in parts])
        dof = len(residuals) - len(pooled)
        realisations = int(np.median(counts[: len(pooled)]))

        def covariance(rows: Array) -> Array:
            return compress(rows).T @ compress(rows) / dof

        per_map = compress.inflation * covariance(residuals) + 1e-6 * np.eye(compress.size)
        model_error = self._model_error(nearest, per_map / realisations, realisations)

        # The components that are not emulated serve only the goodness of fit.
        rest = compress.remainder(residuals)
        rest_means = compress.remainder(self._full_means[nearest])
        rest_variances = (rest**2).sum(axis=0) / dof + 1e-3
        rest_from_labels = (compress.remainder(from_labels) ** 2).mean(axis=0)
        rest_per_survey = rest_means.var(axis=0) + rest_variances / realisations + rest_from_labels
        rest_chi2 = (rest**2 / rest_variances).sum(axis=1)
        return Scatter(
            per_map=per_map,
            per_survey=model_error + covariance(from_labels),
            realisations=max(realisations, compress.size + 3),
            rest_mean=rest_means.mean(axis=0),
            rest_per_map=compress.inflation * rest_variances,
            rest_per_survey=rest_per_survey,
            rest_spread=max(float(rest_chi2.var() / max(rest_chi2.mean(), 1e-9)), 2.0),
        )

    def _likelihood(self, y: ArrayLike, n_maps: float) -> Likelihood:
        rows, leading = data_vectors(y, self.summaries.n_bins)
        if leading:
            raise InputError(
                f"a posterior is of one data vector; average these {len(rows)} and give n_maps"
            )
        compressed = self.compression(rows[0])
        anchor = int(((self._means - compressed) ** 2).sum(axis=1).argmin())
        rest = self.compression.remainder(rows[0])
        return Likelihood(
            compressed, rest, self._scatter(anchor), positive_number("n_maps", n_maps)
        )

    def _log_likelihood_in_region(self, likelihood: Likelihood, points: Array) -> Array:
        result = np.full(len(points), -np.inf)
        inside = self.region.reach(points) <= 1 + 1e-9
        result[inside] = likelihood(self._process(points[inside]))
        return result

    def log_likelihood(
        self, theta: ArrayLike | Mapping[str, ArrayLike], y: ArrayLike, n_maps: float = 1
    ) -> Array:
        """The log-likelihood, up to a constant, for other samplers. It is -inf outside the simulations.

        `theta` is an array (..., len(names)), or a mapping from the names to arrays.
        """
        if isinstance(theta, Mapping):
            theta = np.stack(np.broadcast_arrays(*(theta[name] for name in self.names)), axis=-1)
        theta = np.asarray(theta, float)
        if theta.shape[-1:] != (len(self.names),):
            raise InputError(
                f"theta needs a last axis of ({', '.join(self.names)}), not the shape {theta.shape}"
            )
        likelihood = self._likelihood(y, n_maps)
        points = theta.reshape(-1, len(self.names))
        return self._log_likelihood_in_region(likelihood, points).reshape(theta.shape[:-1])

    def posterior(
        self,
        y: ArrayLike,
        n_maps: float = 1,
        *,
        priors: Mapping[str, Prior] | None = None,
        sampler: str = "auto",
        samples: int = 3000,
        seed: int = 0,
        quiet: bool = False,
    ) -> Posterior:
        """The posterior for one data vector.

        Parameters
        ----------
        y, n_maps
            The mean vector of this many maps. For an area, use `Survey.maps_in`.
        priors
            For any parameter, S8 too: a range (low, high), or a distribution of `scipy.stats`.
        sampler
            ``importance``, ``emcee``, or ``auto`` for the first up to four parameters.
        samples
            The effective sample size that importance sampling aims for. Means need only about 400.
        quiet
            Whether to skip the warnings about a bad fit or the prior's edge.
        """
        likelihood = self._likelihood(y, n_maps)
        grid, grid_means = self._grid

        def log_density(points: Array) -> Array:
            return self._log_likelihood_in_region(likelihood, points) + log_prior(
                priors, self.names, points
            )

        on_grid = likelihood(grid_means) + log_prior(priors, self.names, grid)
        if one_of("sampler", sampler, ("auto", "importance", "emcee")) == "auto":
            sampler = "importance" if len(self.names) <= _MAX_DIMS_FOR_IMPORTANCE else "emcee"
        if sampler == "emcee":
            points, weights, density = sampling.ensemble_sample(
                log_density, grid, on_grid, valid_seed(seed)
            )
        else:
            points, weights, density = sampling.importance_sample(
                log_density, grid, on_grid, whole_number("samples", samples, 1, 10**6)
            )
        columns = with_s8(dict(zip(self.names, points.T, strict=True)))
        best = self._process(points[[density.argmax()]])[0]
        chi2, dof, p_value = likelihood.goodness_of_fit(best, len(self.names))
        result = Posterior(
            samples=columns,
            weights=weights,
            log_density=density,
            derived=tuple(name for name in columns if name not in self.names),
            chi2=chi2,
            dof=dof,
            p_value=p_value,
            edge_share=self._edge_share(points, weights),
        )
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
        means = [
            self.posterior(row, n_maps, samples=sampling.ENOUGH_SAMPLES, quiet=True).mean
            for row in rows
        ]
        names = with_s8(dict.fromkeys(self.names, 1.0))
        return {name: np.reshape([mean[name] for mean in means], leading) for name in names}
