"""A survey as a group of an HDF5 file: its arrays as datasets, and the rest as JSON."""

import json
from typing import Any

import h5py
import numpy as np

from wlpeaks.forward.survey import Survey
from wlpeaks.io.hdf5 import Contents, needs_version

_AS_IN_VERSION_1 = {"noise_uncertainty": 0.0, "subtract_mean": False}


def _of_version_2(survey: Survey) -> dict[str, Any]:
    settings = {name: getattr(survey, name) for name in _AS_IN_VERSION_1}
    return settings if survey.is_noisy and settings != _AS_IN_VERSION_1 else {}


def record(survey: Survey) -> dict[str, Any]:
    """What is stored, and what the digests in journals and checkpoints are of, in this order."""
    return {
        "pixel_arcmin": survey.pixel_arcmin,
        "n_gal": survey.n_gal,
        "sigma_e": survey.sigma_e,
        "mask": survey.mask,
        "redshift_bins": survey.redshift_bins,
        "noise": survey.noise,
        "from_shear": survey.from_shear,
        "galaxies": survey.galaxies,
        "smoothing_arcmin": survey.smoothing_arcmin,
        "shape": survey.shape,
    } | _of_version_2(survey)


def write(group: h5py.Group, survey: Survey) -> None:
    settings = {}
    for name, value in record(survey).items():
        if isinstance(value, np.ndarray):
            group.create_dataset(name, data=value, compression="gzip")
        else:
            settings[name] = value
    group["settings"] = json.dumps(settings)
    if _of_version_2(survey):
        needs_version(group, 2)


def read(group: Contents) -> Survey:
    stored = json.loads(group["settings"])
    stored |= {name: group[name] for name in ("mask", "noise", "galaxies") if name in group}
    is_noisy = stored["n_gal"] is not None or stored["noise"] is not None
    later = {k: stored.get(k, v) for k, v in _AS_IN_VERSION_1.items() if is_noisy}
    return Survey(
        pixel_arcmin=stored["pixel_arcmin"],
        n_gal=stored["n_gal"],
        sigma_e=stored["sigma_e"],
        mask=stored["mask"],
        redshift_bins=stored["redshift_bins"],
        noise=stored["noise"],
        from_shear=stored["from_shear"],
        galaxies=stored["galaxies"],
        smoothing_arcmin=stored["smoothing_arcmin"],
        shape=stored["shape"],
        **later,
    )
