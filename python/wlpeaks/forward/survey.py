"""How a survey sees a simulated map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wlpeaks import _native
from wlpeaks._native.arrays import boolean_mask
from wlpeaks._types import Array
from wlpeaks.errors import InputError, one_of, positive_number, whole_number
from wlpeaks.forward import geometry
from wlpeaks.forward.draws import MAX_REDSHIFT_BINS
from wlpeaks.forward.noise import SIGMA_E, noise_sigma
from wlpeaks.sky.maps import Map, describe_geometry
from wlpeaks.sky.resolution import degrade

_MOST_UNCERTAINTY = 0.25
_NOISE_TOLERANCE = 0.01

PRESETS: dict[str, dict[str, Any]] = {
    "noiseless": {},
    "des": {"pixel_arcmin": 2.0, "n_gal": 8.0},
    "lsst": {"pixel_arcmin": 1.0, "n_gal": 26.0},
}


@dataclass(frozen=True, eq=False)
class Survey:
    """The resolution, noise and mask of an observation. `MassMap.survey` makes one like real data.

    Attributes
    ----------
    pixel_arcmin
        The pixel size wanted. Maps are averaged over the whole number of pixels that comes nearest,
        as in the paper. None keeps them as they are.
    n_gal
        Galaxies per square arcminute, or None for no shape noise. A sequence gives one for each
        redshift bin.
    sigma_e
        The scatter of their ellipticities, both components together.
    mask
        True where observed, in the shape of the maps either before or after averaging.
    redshift_bins
        The number of maps in a stack, or None if maps are single.
    noise
        In place of `n_gal`: the noise of each of the survey's pixels.
    from_shear
        Whether simulations are resampled exactly, turned into shear, masked and inverted.
    galaxies
        With `from_shear`, records (``pixel``, ``amplitude``) to rotate at random for the noise.
    smoothing_arcmin
        With `from_shear`, the Gaussian that the mass map was smoothed with.
    shape
        The shape of the survey's maps. `for_maps_like` sets it, and makes `pixel_arcmin` exact.
    noise_uncertainty
        How well the noise is known, as a share of it. Each simulated map's noise is multiplied by its
        own ``noise_level``, from a Gaussian of this width about 1, and fits marginalise over it.
    subtract_mean
        Whether each noisy map, simulated or observed, has its mean taken away.
    """

    pixel_arcmin: float | None = None
    n_gal: float | Sequence[float] | None = None
    sigma_e: float = SIGMA_E
    mask: Array | None = None
    redshift_bins: int | None = None
    noise: Array | None = None
    from_shear: bool = False
    galaxies: Array | None = None
    smoothing_arcmin: float = 0.0
    shape: tuple[int, ...] | None = None
    noise_uncertainty: float = 0.03
    subtract_mean: bool = True

    def __post_init__(self) -> None:
        def change(name: str, convert: Any) -> None:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, convert(getattr(self, name)))

        change("pixel_arcmin", lambda x: positive_number("pixel_arcmin", x))
        change("sigma_e", lambda x: positive_number("sigma_e", x))
        if np.iterable(self.n_gal):
            if self.redshift_bins not in (None, np.size(self.n_gal)):
                raise InputError(f"{self.redshift_bins} redshift bins need one n_gal, or one each")
            object.__setattr__(self, "redshift_bins", np.size(self.n_gal))
            change("n_gal", lambda densities: tuple(positive_number("n_gal", n) for n in densities))
        else:
            change("n_gal", lambda x: positive_number("n_gal", x))
        change("redshift_bins", lambda n: whole_number("redshift_bins", n, 1, MAX_REDSHIFT_BINS))
        change("mask", lambda mask: boolean_mask(mask).copy())
        change("noise", lambda noise: np.array(noise, np.float32))
        change("shape", tuple)
        change("subtract_mean", bool)
        change("noise_uncertainty", lambda x: positive_number("noise_uncertainty", x, or_zero=True))
        if self.noise_uncertainty > _MOST_UNCERTAINTY:
            raise InputError(
                f"noise_uncertainty is a share, such as 0.03, and at most {_MOST_UNCERTAINTY}"
            )
        if self.noise is not None:
            self._check_noise(self.noise)
        if self.from_shear and (
            self.noise is None or self.pixel_arcmin is None or self.shape is None
        ):
            raise InputError("a survey of shear comes from MassMap.survey")

    def _check_noise(self, noise: Array) -> None:
        if self.n_gal is not None:
            raise InputError("give a survey either n_gal or a noise map, not both")
        if self.mask is not None and self.mask.shape != noise.shape[-2:]:
            raise InputError(
                f"the noise map has the shape {noise.shape}, and the mask {self.mask.shape}"
            )
        observed = noise if self.mask is None else noise[..., self.mask]
        if not (np.isfinite(observed) & (observed >= 0)).all():
            raise InputError("the noise map must be finite and not negative wherever the mask is 1")

    @classmethod
    def of(cls, survey: "Survey | str", redshift_bins: int | None = None) -> "Survey":
        """A preset (``noiseless``, ``des`` or ``lsst``), or the survey itself.

        A preset's galaxies are shared equally among its `redshift_bins`.
        """
        if isinstance(survey, Survey):
            return survey
        preset = PRESETS[one_of("survey", str(survey).lower(), PRESETS)]
        whole = cls(**preset, redshift_bins=redshift_bins)
        if whole.n_gal is None or redshift_bins is None:
            return whole
        return replace(whole, n_gal=preset["n_gal"] / redshift_bins)

    def as_in_paper(self) -> "Survey":
        """With a noise level that is known exactly, and maps that keep their mean."""
        return replace(self, noise_uncertainty=0.0, subtract_mean=False)

    @property
    def is_noisy(self) -> bool:
        return self.n_gal is not None or self.noise is not None

    @property
    def sigma(self) -> float | Array:
        """The noise of a pixel: a number, or an array that broadcasts to the maps."""
        if self.noise is not None:
            return self.noise if self.mask is None else np.where(self.mask, self.noise, 0)
        if self.n_gal is None or self.pixel_arcmin is None:
            return 0.0
        if isinstance(self.n_gal, Sequence):
            return np.array(
                [[[noise_sigma(self.pixel_arcmin, n, self.sigma_e)]] for n in self.n_gal]
            )
        return noise_sigma(self.pixel_arcmin, self.n_gal, self.sigma_e)

    def maps_in(self, area_deg2: float) -> float:
        """How many of the survey's maps cover this area."""
        if self.shape is None or self.pixel_arcmin is None:
            raise InputError("an area needs the maps' pixel scale; give a number of maps instead")
        pixels = self.shape[-2] * self.shape[-1] if self.mask is None else int(self.mask.sum())
        return positive_number("area_deg2", area_deg2) / (pixels * (self.pixel_arcmin / 60) ** 2)

    def describe(self) -> str:
        parts = [describe_geometry(self.shape, self.pixel_arcmin) if self.shape else "any maps"]
        if self.n_gal is not None:
            parts.append(
                f"{'/'.join(f'{n:g}' for n in np.ravel(self.n_gal))} galaxies per square arcmin"
            )
        elif self.galaxies is not None:
            parts.append(f"the noise of {len(self.galaxies):,} rotated galaxies")
        else:
            parts.append("a noise map" if self.is_noisy else "no noise")
        if self.mask is not None:
            parts.append("masked")
        if self.from_shear:
            parts.append("from shear")
        return ", ".join(parts)

    def for_maps_like(self, example: Map, footprint: Array | None = None) -> "Survey":
        """This survey with the exact scale and shape that such maps will have, and their footprint."""
        if self.shape is not None:
            return self
        geometry.check_stack(example, self.redshift_bins)
        factor = 1
        scale = example.pixel_arcmin
        if self.pixel_arcmin is not None or self.n_gal is not None:
            factor, scale = geometry.nearest_factor(example, self.pixel_arcmin)
        sides = tuple(side // factor for side in example.shape[-2:])
        if min(sides) < 3:
            raise InputError(f"{example.name} would have only {describe_geometry(sides, scale)}")
        mask = footprint if self.mask is None else self.mask
        shape = example.shape[:-2] + sides
        if mask is not None and mask.shape != sides:
            if mask.shape != example.shape[-2:]:
                raise InputError(
                    f"the mask has the shape {mask.shape}, but {example.name} has {example.shape}"
                )
            mask = degrade(mask.astype(np.float32), factor) == 1
        if self.noise is not None and self.noise.shape not in (shape, sides):
            raise InputError(
                f"the noise map has the shape {self.noise.shape}, but the survey has {shape}"
            )
        return replace(self, pixel_arcmin=scale, shape=shape, mask=mask)

    def match(self, kappa: Map, *, threads: int | None = None, device: str | None = None) -> Array:
        """An observed map on this survey's pixels. One that does not fit them is refused."""
        where = _native.Where(threads=threads, device=device)
        if self.shape is None:
            return self.for_maps_like(kappa).match(kappa, **where)
        geometry.check_stack(kappa, self.redshift_bins)
        pixels = geometry.matched(kappa, self.shape, self.pixel_arcmin, not self.from_shear, where)
        if kappa.smoothing_arcmin != self.smoothing_arcmin:
            raise InputError(
                f"{kappa.name} has another smoothing: {kappa.smoothing_arcmin:g} arcmin, "
                f"where the simulations have {self.smoothing_arcmin:g}"
            )
        if self.from_shear and (differ := int((np.isnan(pixels) == self.mask).sum())):
            raise InputError(
                f"{kappa.name} has another mask: {differ:,} pixels differ from the simulations'. "
                "Measure them again with this map's own survey (`survey=`)"
            )
        return pixels

    def check_noise_of(self, kappa: Map) -> None:
        """Refuse a map that states its noise, if the simulations had another."""
        if kappa.noise is None or kappa.shape != self.shape:
            return
        known = np.isfinite(kappa.noise) & (True if self.mask is None else self.mask)
        theirs, ours = kappa.noise[known], np.broadcast_to(self.sigma, kappa.shape)[known]
        difference = np.linalg.norm(theirs - ours) / max(float(np.linalg.norm(theirs)), 1e-30)
        if difference > _NOISE_TOLERANCE:
            raise InputError(
                f"{kappa.name} has another noise map, which differs from the simulations' by "
                f"{difference:.0%}. Measure them again with this map's own survey (`survey=`)"
            )

    def signal(self, kappa: Map, *, threads: int | None = None, device: str | None = None) -> Array:
        """A simulated map on this survey's pixels, before noise."""
        if not self.from_shear:
            return self.match(kappa, threads=threads, device=device)
        # These very bits are the key of a stand-in's noise, so the faster steps cannot make them.
        from wlpeaks.sky.shear import kaiser_squires, shear_of

        assert self.shape is not None and self.pixel_arcmin is not None
        whole = geometry.covering(kappa, self.shape, self.pixel_arcmin, threads)
        field = np.s_[..., : self.shape[-2], : self.shape[-1]]
        shear = shear_of(whole)[field]
        return kaiser_squires(shear if self.mask is None else shear * self.mask).real
