"""Suites of every ordinary design, of a toy statistic whose exact likelihood is known."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import stats

import wlpeaks as wl

FIDUCIAL = {"omega_m": 0.3, "sigma_8": 0.8, "h": 0.7, "w": -1.0, "n_s": 0.96, "omega_b": 0.05}
HALF_WIDTHS = {"omega_m": 0.1, "sigma_8": 0.2, "h": 0.1, "w": 0.3, "n_s": 0.08, "omega_b": 0.015}


class World:
    """Correlated Gaussian bins, whose means are power laws of the cosmology, and bent by a nuisance."""

    def __init__(self, rng, bins=16, dims=2, bend=0.0, scatter_power=0.0):
        self.rng = rng
        self.names = [*FIDUCIAL, *(f"p{i}" for i in range(dims))][:dims]
        self.centre = np.array([FIDUCIAL.get(name, 1.0) for name in self.names])
        self.half_widths = np.array([HALF_WIDTHS.get(name, 0.2) for name in self.names])
        place = np.linspace(0, 1, bins)
        self.powers = np.vstack([place, 1.3 - 0.6 * place**2, rng.normal(0, 0.15, (dims, bins))])[
            :dims
        ]
        self.level = 25 * np.sqrt(16 / bins)
        self.waves = rng.normal(0, 0.8, (dims, bins)), rng.uniform(0, 7, bins)
        self.bend, self.scatter_power = bend, scatter_power
        self.response = 0.04 * np.cos(3 * place), 0.01 * place
        self.factor = np.linalg.cholesky(0.4 ** np.abs(np.subtract.outer(*[np.arange(bins)] * 2)))

    def spread(self, count):
        return self.centre + self.half_widths * self.rng.uniform(-1, 1, (count, len(self.names)))

    def mean(self, points, nuisance=0.0):
        nuisance = np.asarray(nuisance)[..., None]
        offsets = (points - self.centre) / self.half_widths
        waves = self.bend * np.sin(offsets @ self.waves[0] + self.waves[1])
        bent = 1 + nuisance * self.response[0] + nuisance**2 * self.response[1]
        return self.level * np.exp(np.log(points / self.centre) @ self.powers + waves) * bent

    def sigma(self, points):
        return (points[..., 1:2] / 0.8) ** self.scatter_power

    def normals(self, *shape):
        return self.rng.normal(size=(*shape, len(self.factor))) @ self.factor.T

    def maps(self, point, count, nuisance=0.0, normals=None):
        normals = self.normals(count) if normals is None else normals
        return self.mean(point, nuisance) + self.sigma(point) * normals

    def summaries(self, points, values, groups=None, **columns):
        parameters = dict(zip(self.names, np.transpose(points), strict=True)) | columns
        return wl.Summaries.from_arrays(values, parameters, groups=groups)

    def suite(self, points, counts, **columns):
        pairs = zip(points, np.broadcast_to(counts, len(points)), strict=True)
        return self.summaries(points, [self.maps(*pair) for pair in pairs], **columns)

    def log_likelihood(self, theta, y, n_maps):
        points = np.column_stack([theta[name] for name in self.names])
        sigma = self.sigma(points)
        white = (
            (y - self.mean(points, theta.get("A_IA", 0.0))) @ np.linalg.inv(self.factor).T / sigma
        )
        return -n_maps * (white**2).sum(axis=1) / 2 - len(y) * np.log(sigma[:, 0])


@dataclass
class Case:
    world: World
    summaries: wl.Summaries
    covariance: wl.Summaries | None = None
    priors: dict = field(default_factory=dict)
    fixed: dict = field(default_factory=dict)


def plain(count, maps, **world):
    def make(rng):
        own = World(rng, **world)
        return Case(own, own.suite(own.spread(count), maps))

    return make


def with_fiducial(count, maps):
    def make(rng):
        world = World(rng)
        return Case(world, world.suite([world.centre, *world.spread(count)], [maps, *[1] * count]))

    return make


def unequal(correlation):
    def make(rng):
        world = World(rng)
        points, seeds = world.spread(60), world.normals(1000)
        counts = [1000, *np.geomspace(1, 200, 59).astype(int)]
        normals = [
            correlation**0.5 * seeds[:n] + (1 - correlation) ** 0.5 * world.normals(n)
            for n in counts
        ]
        values = [world.maps(p, None, normals=own) for p, own in zip(points, normals, strict=True)]
        return Case(world, world.summaries(points, values))

    return make


def covariance_set(rng):
    world = World(rng, bins=60)
    extra = wl.Summaries.from_arrays([world.maps(world.centre, 1000) + 3], {})
    return Case(world, world.suite(world.spread(25), 4), extra)


def nuisance(design, **how):
    def make(rng):
        world = World(rng)
        points = world.spread(40)
        if design == "for each map":
            drawn = rng.uniform(-2, 2, (40, 200))
            values = [world.maps(p, 200, own) for p, own in zip(points, drawn, strict=True)]
            return Case(world, world.summaries(points, values, A_IA=drawn), **how)
        points[0] = world.centre
        models = np.tile(np.arange(40), 3) if design == "on a grid" else np.r_[0, :40, 0]
        levels = np.repeat([-2, 0, 2], 40) if design == "on a grid" else np.r_[-2, [0] * 40, 2]
        skies = world.normals(40, 200)  # The models of one cosmology are of the same skies.
        values = [
            world.maps(points[i], None, a, skies[i]) for i, a in zip(models, levels, strict=True)
        ]
        return Case(world, world.summaries(points[models], values, A_IA=levels), **how)

    return make


def shared_seeds(count, correlation):
    def make(rng):
        world = World(rng)
        points = world.spread(40)
        normals = correlation**0.5 * world.normals(count) + (
            1 - correlation
        ) ** 0.5 * world.normals(40, count)
        values = [world.maps(p, None, normals=own) for p, own in zip(points, normals, strict=True)]
        return Case(world, world.summaries(points, values))

    return make


def grouped(count, skies, each, correlation):
    def make(rng):
        world = World(rng)
        points = world.spread(count)
        common = np.repeat(world.normals(count, skies), each, axis=1)
        normals = correlation**0.5 * common + (1 - correlation) ** 0.5 * world.normals(
            count, skies * each
        )
        values = [world.maps(p, None, normals=own) for p, own in zip(points, normals, strict=True)]
        groups = np.repeat(np.arange(count * skies), each).reshape(count, -1)
        return Case(world, world.summaries(points, values, groups))

    return make


def derived(rng):
    world = World(rng)
    points = world.spread(40)
    omega_m, sigma_8 = points.T
    columns = {
        "f_b": 0.05 / omega_m,
        "amplitude": sigma_8**2 / omega_m**1.3,
        "omega_de": 1 - omega_m,
    }
    return Case(world, world.suite(points, 100, **columns))


def steps(rng):
    world = World(rng)
    offsets = np.vstack([np.zeros(2), np.eye(2), -np.eye(2)]) * [0.02, 0.03]
    return Case(world, world.suite(world.centre + offsets, [5000, 500, 500, 500, 500]))


class Design(NamedTuple):
    make: object
    n_maps: int
    is_large: bool = False  # Whether the suite's size should not matter.


DESIGNS = {
    "40 cosmologies × 200 maps": Design(plain(40, 200), 4, True),
    "The same, for a large survey": Design(plain(40, 200), 1000),
    "2,000 × 1": Design(plain(2000, 1), 1, True),
    "300 × 1, for a large survey": Design(plain(300, 1), 100),
    "500 × 1, and 1,000 at the fiducial": Design(with_fiducial(500, 1000), 2, True),
    "200 × 3": Design(plain(200, 3), 4),
    "800 × 1, 6 parameters, 200 bins": Design(plain(800, 1, dims=6, bins=200), 4),
    "From 1 to 1,000 maps each": Design(unequal(0), 4, True),
    "The same, with shared seeds": Design(unequal(0.8), 30),
    "25 × 4, 60 bins, and a covariance set": Design(covariance_set, 4),
    "The same without that set": Design(plain(25, 4, bins=60), 4),
    "A nuisance on a grid": Design(nuisance("on a grid"), 10, True),
    "The same, fixed": Design(nuisance("on a grid", fixed={"A_IA": 0.7}), 10, True),
    "A nuisance for each map": Design(nuisance("for each map"), 10, True),
    "The same, with a prior": Design(
        nuisance("for each map", priors={"A_IA": stats.norm(0.5, 0.2)}), 10, True
    ),
    "A nuisance at one cosmology": Design(nuisance("at one cosmology"), 4, True),
    "30 shared seeds": Design(shared_seeds(30, 0.9), 30),
    "1,000 shared seeds": Design(shared_seeds(1000, 0.9), 10, True),
    "Four rotated copies of 10 skies": Design(grouped(40, 10, 4, 0.95), 30),
    "Eight patches of one sky each": Design(grouped(400, 1, 8, 0.1), 4, True),
    "Columns that follow from the others": Design(derived, 4, True),
    "8 cosmologies, curved": Design(plain(8, 200, bend=0.1), 30),
    "16 cosmologies, curved": Design(plain(16, 200, bend=0.1), 100),
    "Scatter that varies fivefold": Design(plain(60, 200, scatter_power=3), 1, True),
    "A fiducial with ± steps": Design(steps, 30, True),
}


class Outcome(NamedTuple):
    score: wl.Evaluation
    bad_fits: float
    widths: dict  # The median of each parameter's width over the exact one.


def _truths(case, emulator, rng, count):
    pool = dict(zip(emulator.names, emulator.region.fill(20_000).T, strict=True))
    weights = np.prod(
        [np.ones(len(pool["omega_m"])), *(p.pdf(pool[k]) for k, p in case.priors.items())], axis=0
    )
    for i in rng.choice(len(weights), count, p=weights / weights.sum()):
        yield {name: values[i] for name, values in pool.items()} | case.fixed


def _exact_widths(case, emulator, posterior, y, n_maps, rng):
    """From the true likelihood at Gaussian draws that are wider than the posterior."""
    free = [name for name in emulator.names if name not in case.fixed]
    cloud = np.array([posterior.samples[name] for name in free])
    covariance = 2.5 * np.cov(cloud, aweights=posterior.weights)
    proposal = stats.multivariate_normal(cloud @ posterior.weights, covariance, seed=rng)
    draws = proposal.rvs(4000)
    theta = dict(zip(free, draws.T, strict=True)) | {
        k: np.full(4000, v) for k, v in case.fixed.items()
    }
    inside = emulator.region.contains(np.column_stack([theta[name] for name in emulator.names]))
    theta = {name: values[inside] for name, values in theta.items()}
    log_weights = case.world.log_likelihood(theta, y, n_maps) - proposal.logpdf(draws[inside])
    weights = np.exp(log_weights - log_weights.max())
    for name, prior in case.priors.items():
        weights *= prior.pdf(theta[name])
    return {name: np.sqrt(np.cov(theta[name], aweights=weights)) for name in free}


def calibration(design, suites, truths, seed):
    """Fit data whose truth is drawn from the prior, with several independent suites."""
    rng = np.random.default_rng(seed)
    true, posteriors, ratios = [], [], []
    for _ in range(suites):
        case = design.make(rng)
        emulator = wl.Emulator(case.summaries, covariance=case.covariance)
        for i, truth in enumerate(_truths(case, emulator, rng, truths)):
            point = np.array([truth[name] for name in case.world.names])
            y = case.world.maps(point, design.n_maps, truth.get("A_IA", 0.0)).mean(axis=0)
            how = {"priors": case.priors, "fixed": case.fixed, "samples": 300, "quiet": True}
            posteriors.append(emulator.posterior(y, design.n_maps, **how))
            true.append(truth)
            if design.is_large and i < 5:
                exact = _exact_widths(case, emulator, posteriors[-1], y, design.n_maps, rng)
                ratios.append({name: posteriors[-1].std[name] / exact[name] for name in exact})
    columns = {name: np.array([truth[name] for truth in true]) for name in true[0]}
    widths = {name: np.median([own[name] for own in ratios]) for name in (ratios or [{}])[0]}
    bad_fits = np.mean([not posterior.good_fit for posterior in posteriors])
    return Outcome(wl.Evaluation.of_posteriors(columns, posteriors), bad_fits, widths)
