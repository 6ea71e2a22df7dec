from contextlib import nullcontext
from functools import partial

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wlpeaks as wl
from wlpeaks._native import MEASURES
from wlpeaks._runtime import progress
from wlpeaks.statistics.planner import Plan

BLANK = -1.6375e30
EDGES = np.linspace(-2, 14, 23)


@st.composite
def awkward_maps(draw, max_side=80):
    """(map, mask): any shape and precision, with or without ties, invalid pixels and a mask."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    sides = st.one_of(
        st.integers(12, max_side), st.sampled_from([1, 2, 3, 5, 31, 32, 33, 64, 65, 129])
    )
    shape = draw(sides), draw(sides)
    kappa = rng.normal(size=shape) * draw(st.sampled_from([0.3, 1.0]))
    if draw(st.booleans()):
        kappa = np.round(kappa * 4) / 4
    for bad in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, BLANK]), max_size=3)):
        kappa[rng.integers(shape[0]), rng.integers(shape[1])] = bad
    mask = rng.random(shape) > 0.004 if draw(st.booleans()) else None
    return kappa.astype(draw(st.sampled_from([np.float32, np.float64]))), mask


kernels = st.builds(
    lambda rows, cols: np.random.default_rng(rows * cols).normal(size=(rows, cols)),
    st.sampled_from([1, 3, 5, 7]),
    st.sampled_from([1, 3, 5, 9]),
)
measures = st.one_of(st.sampled_from(MEASURES), st.sampled_from(MEASURES), kernels)
boundaries = st.sampled_from(["drop", "periodic"])


mass_map = partial(wl.mass_map, flip_e2=False)  # For catalogues in our own convention.


def cluster_field(side, count, height=0.3, width=1.0, noise=0.2, ra=150.0, dec=2.0, seed=0):
    """Galaxies in a square, `side` arcmin wide, with a Gaussian lens at its middle."""
    rng = np.random.default_rng(seed)
    place = rng.uniform(-side / 2, side / 2, (count, 2)) @ [1, 1j]
    u = np.abs(place / width) ** 2 / 2
    tangential = height * ((1 - np.exp(-u)) / u - np.exp(-u))
    shear = rng.normal(0, noise, (count, 2)) @ [1, 1j] - tangential * np.exp(2j * np.angle(place))
    decs = dec + place.imag / 60
    return {
        "ra": ra + place.real / 60 / np.cos(np.radians(decs)),
        "dec": decs,
        "e1": shear.real,
        "e2": shear.imag,
        "weight": rng.uniform(0.5, 2, count),
    }


def assert_same(a, b):
    assert a.blocks == b.blocks and list(a.parameters) == list(b.parameters)
    for field in ("values", "realisations"):
        for x, y in zip(getattr(a, field), getattr(b, field), strict=True):
            assert_array_equal(x, y, strict=True)
    assert_array_equal(list(a.parameters.values()), list(b.parameters.values()))


def listening(notes):
    """A context in which the library's notes are added to this list."""
    return progress.reporting_to(progress.Listener(lambda *_: nullcontext(int), notes.append))


def noise_seen_by(statistic, survey, count, seed=0):
    """The field that a statistic reads, in `count` observations of an empty sky."""
    model = wl.ForwardModel(survey)
    draws = wl.Draws.of(seed, 0, np.arange(count), signals=0)
    observed = model.simulate(np.zeros((1, *model.shape), "f4"), draws)
    ((field,),) = Plan([statistic], model).fields(observed)
    return field.data


def observed_by_hand(summaries, model, position, row, kappa):
    """The noisy map that `measure` saw for a row of the model at this position, with an lsst survey."""
    pipeline = summaries.pipeline
    sigma_e = 0.4 * float(np.float32(summaries.labels["noise_level"][position][row]))
    key = {"model": model.key, "realisation": int(model.realisations[row])}
    return wl.add_shape_noise(
        kappa, pipeline.survey.pixel_arcmin, 26, sigma_e, pipeline.seed, **key
    )


def gaussian_fields(count, side, blur):
    """Periodic smoothed noise, and the rms of its values, its gradient and its Laplacian."""
    k = 2 * np.pi * np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    window = np.exp(-((k * blur) ** 2) / 2)
    noise = np.random.default_rng(4).normal(size=(count, side, side))
    phases = np.exp(1j * np.angle(np.fft.rfft2(noise)))  # Fixed amplitudes scatter less.
    maps = np.fft.irfft2(side * phases * window[:, : side // 2 + 1])
    return maps, [np.sqrt(np.mean((k**n * window) ** 2)) for n in range(3)]
