"""Tutorial: from a shear catalogue to a posterior. Usage: python catalogue_to_posterior.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import wlpeaks as wl

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "catalogue_to_posterior")

# 1. A stand-in for real data: galaxies lensed by a mock map, with a hole where a bright star is.
#    With real data, give mass_map the path of a FITS, HDF5 or CSV table.
rng = np.random.default_rng(0)
sky = wl.mock_suite([(0.3, 0.8)], 1, pixels=180, field_deg=1.5, seed=1)[0].load(0)
x, y = rng.uniform(0, 80, (2, 200_000))  # In arcminutes.
x, y = (v[np.hypot(x - 30, y - 50) > 5] for v in (x, y))
shear = wl.shear_of(sky.data)[(2 * y).astype(int), (2 * x).astype(int)]
e1, e2 = (part + rng.normal(0, 0.28, len(x)) for part in (shear.real, shear.imag))
catalogue = {"ra": 150 + x / 60, "dec": (y - 40) / 60, "e1": e1, "e2": e2}

# 2. Make the E and B maps, and look at the highest peak.
#    These shears have x along increasing RA, which is wlpeaks's own convention. Many need flip_e2=True.
mass = wl.mass_map(catalogue, pixel_arcmin=1.0, flip_e2=False)
wl.write_mass_map(folder / "map.fits", mass)
peaks, smoothed = wl.peak_catalogue(mass, smoothing_arcmin=1.5)
print(f"The highest peak is at RA {peaks['ra'][0]:.3f}, with S/N {peaks['snr'][0]:.1f}.")
wl.plots.save(wl.plots.peak_map(smoothed, peaks), folder / "peaks.png")

# 3. Observe simulations just like the data: the same pixels, mask, noise and inversion.
survey = mass.survey()
summaries = wl.measure(wl.mock_suite(12, 48, pixels=90, field_deg=1.5), "multiscale", survey)

# 4. The null test. Lensing makes no B mode, so the B map's peaks must look like those of pure noise,
#    which is what the survey sees of an empty sky. The E map's must not. The mask leaks a little E
#    into B, which matters only for a map of far higher signal-to-noise than this.
empty = wl.array_suite(np.zeros((400, 90, 90), "f4"), {"omega_m": np.zeros(400)}, 1.0)
noise = wl.measure(empty, ["height@1:snr", "height@2:snr"], survey, bins=np.linspace(0, 3, 5))
draws, bins = noise.values[0], noise.n_bins
for name, kappa in [("B", mass.b), ("E", mass.e)]:
    residual = noise.measure(kappa) - draws.mean(axis=0)
    chi2 = residual @ np.linalg.solve(np.cov(draws.T), residual)
    verdict = "noise" if stats.chi2.sf(chi2, bins) > 1e-3 else "more than noise"
    print(f"{name} looks like {verdict}: chi2 = {chi2:.1f} for {bins} bins.")

# 5. The posterior. A map of another scale, shape or mask than the templates' would be refused.
posterior = wl.fit(summaries, mass.e)
print(f"S8 = {posterior.mean['S8']:.3f} +- {posterior.std['S8']:.3f}; the truth is 0.800.")
wl.plots.save(wl.plots.corner(posterior), folder / "corner.png")
