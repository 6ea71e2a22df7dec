"""Tutorial: from my own simulations to a posterior. Usage: python own_simulations.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np

import wlpeaks as wl

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "own_simulations")
folder.mkdir(parents=True)

# 1. Describe the simulations in a table: a path, a column for each parameter, and the realisation
#    number, which is the same for maps that share their random seeds. Small mocks stand in here.
rows = ["path,omega_m,sigma_8,realisation"]
for i, model in enumerate(wl.mock_suite(12, 48, pixels=64, field_deg=1.0)):
    for number, kappa in zip(model.realisations, model, strict=True):
        np.save(folder / f"run{i}_{number}.npy", kappa)
        values = model.parameters
        rows.append(f"run{i}_{number}.npy,{values['omega_m']},{values['sigma_8']},{number}")
(folder / "suite.csv").write_text("\n".join(rows))

# 2. A .npy file has no pixel scale, so give it. Then say how the survey sees a map.
suite = wl.open_suite(folder / "suite.csv", pixel_arcmin=60 / 64)
survey = wl.Survey(pixel_arcmin=1.0, n_gal=30)
summaries = wl.measure(suite, "multiscale", survey, output=folder / "summaries.h5")

# 3. Check the method on cosmologies that it has not seen, before trusting it.
check = wl.evaluate(summaries)
print(f"One map gives S8 to {check.rmse['S8']:.3f}.")
print(f"Its 68% intervals hold the truth {check.coverage(0.68)['S8']:.0%} of the time.")

# 4. Fit new maps. Real ones have their own noise; these simulated ones need it added.
observed = list(wl.mock_suite([(0.3, 0.75)], 16, pixels=64, field_deg=1.0, seed=1)[0])
posterior = wl.fit(summaries, observed, add_noise=True)
print(f"S8 = {posterior.mean['S8']:.3f} +- {posterior.std['S8']:.3f}; the truth is 0.750.")

posterior.save_chains(folder / "chain")
wl.plots.save(wl.plots.corner(posterior), folder / "corner.png")
