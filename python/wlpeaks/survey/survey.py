"""How a survey sees a simulated map."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wlpeaks import backend
from wlpeaks.errors import InputError, one_of, positive_number, warn
from wlpeaks.maps import Array, Map, boolean_mask, describe_geometry, known_scale, same_scale
from wlpeaks.survey.noise import noise_sigma
from wlpeaks.survey.resolution import degrade

PRESETS: dict[str, dict[str, Any]] = {
    "noiseless": {},
    "des": {"pixel_arcmin": 2.0, "n_gal": 8.0},
    "lsst": {"pixel_arcmin": 1.0, "n_gal": 26.0},
}


@dataclass(frozen=True, eq=False)
class Survey:
    """The resolution, noise and mask of an observation.

    Attributes
    ----------
    pixel_arcmin
        The pixel size wanted. Maps are averaged over the whole number of pixels that comes nearest,
        as in the paper. None keeps them as they are.
    n_gal
        Galaxies per square arcminute, or None for no shape noise.
    sigma_e
        The scatter of their ellipticities, both components together.
    mask
        True where observed, in the shape of the maps either before or after averaging.
    shape
        The shape of the survey's maps. `for_maps_like` sets it, and makes `pixel_arcmin` exact.
    """

    pixel_arcmin: float | None = None
    n_gal: float | None = None
    sigma_e: float = 0.4
    mask: Array | None = None
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("pixel_arcmin", "n_gal", "sigma_e"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive_number(name, getattr(self, name)))
        if self.mask is not None:
            object.__setattr__(self, "mask", boolean_mask(self.mask).copy())
        if self.shape is not None:
            object.__setattr__(self, "shape", tuple(self.shape))

    @classmethod
    def of(cls, survey: "Survey | str") -> "Survey":
        """A preset (``noiseless``, ``des`` or ``lsst``), or the survey itself."""
        if isinstance(survey, Survey):
            return survey
        return cls(**PRESETS[one_of("survey", str(survey).lower(), PRESETS)])

    @property
    def is_noisy(self) -> bool:
        return self.n_gal is not None

    @property
    def sigma(self) -> float:
        """The noise of one pixel."""
        if self.n_gal is None or self.pixel_arcmin is None:
            return 0.0
        return noise_sigma(self.pixel_arcmin, self.n_gal, self.sigma_e)

    @property
    def area_deg2(self) -> float | None:
        """The observed area of one map."""
        if self.shape is None or self.pixel_arcmin is None:
            return None
        pixels = self.shape[-2] * self.shape[-1] if self.mask is None else int(self.mask.sum())
        return pixels * (self.pixel_arcmin / 60) ** 2

    def describe(self) -> str:
        geometry = describe_geometry(self.shape, self.pixel_arcmin) if self.shape else "any maps"
        noise = f"{self.n_gal:g} galaxies per square arcmin" if self.n_gal else "no noise"
        return f"{geometry}, {noise}{'' if self.mask is None else ', masked'}"

    def for_maps_like(self, example: Map) -> "Survey":
        """This survey with the exact pixel scale and shape that such maps will have."""
        if self.shape is not None:
            return self
        _require_flat(example)
        scale, factor = example.pixel_arcmin, 1
        if self.pixel_arcmin is not None or self.is_noisy:
            scale = known_scale(example, None, "a survey's resolution or noise")
            factor = max(round((self.pixel_arcmin or scale) / scale), 1)
            scale *= factor
            if self.pixel_arcmin and abs(scale / self.pixel_arcmin - 1) > 0.25:
                warn(
                    f"the nearest that these maps come to {self.pixel_arcmin:g} arcmin pixels is "
                    f"{scale:.3g} arcmin, which is what is used"
                )
        shape = (example.shape[0] // factor, example.shape[1] // factor)
        if min(shape) < 3:
            raise InputError(f"{example.name} would have only {describe_geometry(shape, scale)}")
        mask = self.mask
        if mask is not None and mask.shape != shape:
            if mask.shape != example.shape:
                raise InputError(
                    f"the mask has the shape {mask.shape}, but {example.name} has {example.shape}"
                )
            mask = degrade(mask.astype(np.float32), factor) == 1
        return replace(self, pixel_arcmin=scale, shape=shape, mask=mask)

    def resample(
        self, kappa: Map, *, threads: int | None = None, device: str | None = None
    ) -> Array:
        """The map on this survey's pixels. A map that does not fit them is refused."""
        if self.shape is None:
            return self.for_maps_like(kappa).resample(kappa, threads=threads, device=device)
        _require_flat(kappa)
        factor = 1
        if self.pixel_arcmin is not None:
            scale = known_scale(kappa, None, "matching it to the other maps")
            factor = max(round(self.pixel_arcmin / scale), 1)
            scale_fits = same_scale(scale * factor, self.pixel_arcmin)
        shape_fits = (kappa.shape[0] // factor, kappa.shape[1] // factor) == self.shape
        if not shape_fits or (self.pixel_arcmin is not None and not scale_fits):
            differs = "pixel scale" if self.pixel_arcmin and not scale_fits else "shape"
            raise InputError(
                f"{kappa.name} has another {differs}: it has "
                f"{describe_geometry(kappa.shape, kappa.pixel_arcmin)}, and the simulations have "
                f"{describe_geometry(self.shape, self.pixel_arcmin)}. Their counts cannot be compared"
            )
        if factor == 1:
            return kappa.data
        return degrade(kappa.data, factor, threads=threads, device=device)

    def noise(self, draws: Array | None, seed: int) -> backend.Noise | None:
        """The noise of these draws, or None if there is none to add."""
        return (
            backend.Noise(draws, seed, self.sigma) if self.is_noisy and draws is not None else None
        )

    def observe(self, maps: Array, draws: Array | None, seed: int, **where: Any) -> Array:
        """Resampled maps (n, ny, nx) as observed: with noise, and NaN where masked."""
        noise = self.noise(draws, seed)
        if noise is not None:
            maps = backend.add_noise(maps, noise, **where)
        elif draws is not None:
            maps = maps[draws[:, 0]]
        return maps if self.mask is None else np.where(self.mask, maps, np.float32(np.nan))


def _require_flat(kappa: Map) -> None:
    if kappa.ndim != 2:
        raise InputError(f"{kappa.name} holds an array of shape {kappa.shape}, not one map")
