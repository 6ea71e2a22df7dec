"""The jobs whose files and numbers are kept from version 0.1.0, in calls that every version has."""

import numpy as np

import wlpeaks as wl

COSMOLOGIES = [(0.26, 0.8), (0.2, 0.6), (0.4, 0.5), (0.45, 1.0), (0.15, 1.1)]
TRAINING = {"survey": wl.Survey(1.0, 26), "tile": 8, "epochs": 2, "threads": 1, "device": "cpu"}
JOURNALLED = {"measures": ["height@1:snr", "sobel", "power"], "survey": "lsst", "threads": 1}


def sky(shape, amplitude=0.02, seed=0):
    """Skewed, correlated maps of 1 arcmin pixels, from sums and products alone."""
    maps = np.random.RandomState(seed).randint(-100, 101, shape) / 58
    for axis in (-1, -2):
        maps = (np.roll(maps, 1, axis) + 2 * maps + np.roll(maps, -1, axis)) / 2.45
    return (amplitude * (maps + 0.2 * maps * maps)).astype(np.float32)


def suite(*shape, maps=3, models=2, **labels):
    omega_m, sigma_8 = np.transpose(COSMOLOGIES[:models])
    pixels = [
        sky((maps, *shape), 0.1 * s * m**0.5, seed)
        for seed, (m, s) in enumerate(COSMOLOGIES[:models])
    ]
    return wl.array_suite(np.array(pixels), {"omega_m": omega_m, "sigma_8": sigma_8} | labels, 1.0)


def training_suite():
    return wl.mock_suite(COSMOLOGIES[:2], 10, pixels=16, field_deg=16 / 60)


def catalogue():
    """Galaxies over 26' x 24', with a hole."""
    random = np.random.RandomState(1)
    x, y = random.uniform(0, [[26], [24]], (2, 9000))
    x, y = (v[np.hypot(x - 9, y - 12) > 3] for v in (x, y))
    e1, e2 = random.normal(0, 0.2, (2, len(x)))
    z = random.uniform(0, 2, len(x))
    return {"ra": 50 + x / 60, "dec": y / 60, "e1": e1, "e2": e2, "z": z, "weight": 1 + z}


MASS_MAPS = {
    "mass_map": {},
    "mass_map_stack": {
        "smoothing_arcmin": 1.0,
        "redshift": "z",
        "redshift_edges": [0, 1, 2],
        "keep_galaxies": True,
    },
}


def measurements(folder):
    """For each summaries file: the suite, and the keywords of `measure`."""
    mask = np.hypot(*(np.indices((50, 52)) - 20)) > 6
    depth = np.linspace(0.03, 0.06, 52) * np.ones((50, 1))
    kinds = ["height*sobel@1.5", "laplace2@4:starlet:snr:minima", np.eye(3, 5), "roberts:snr"]
    like = wl.read_mass_map(folder / "mass_map.fits").survey()
    rotated = wl.read_mass_map(folder / "mass_map_stack.fits").survey(rotate_galaxies=True)
    nuisance = np.arange(8.0).reshape(2, 4)
    found = {
        "noiseless": (suite(30, 30, maps=4, feedback=nuisance), {}),
        "multiscale": (suite(50, 52), {"survey": "lsst", "seed": 3}),
        "degraded": (suite(50, 52), {"survey": wl.Survey(2.0, 8, mask=mask)}),
        "kinds": (
            suite(50, 52),
            {
                "measures": kinds,
                "survey": wl.Survey(1.0, mask=mask, noise=depth),
                "boundary": "periodic",
            },
        ),
        "stack": (suite(3, 26, 24), {"survey": wl.Survey(1.0, (8, 10, 12)), "pairs": True}),
        "like": (suite(32, 30), {"survey": like}),
        "like_rotated": (suite(2, 32, 30), {"survey": rotated, "bins": 4}),
    }
    for _, how in found.values():
        if "survey" in how:
            how.setdefault("measures", "multiscale")
    return found


def new_map(suite):
    return wl.Map(sky(suite.geometry.shape, seed=99), 1.0)


def forecasts():
    """For each forecast file: the keywords of `forecast`."""
    common = {"suite": suite(24, 24, maps=40, models=5), "n_maps": 3, "surveys": 30}
    return {
        "forecast_templates": common | {"measures": ["height", "sobel"]},
        "forecast_emulator": common | {"measures": "multiscale"},
    }
