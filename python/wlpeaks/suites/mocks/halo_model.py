"""Convergence maps from haloes and a lognormal field along the light cone."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, special

from wlpeaks import _native
from wlpeaks._runtime.memory import keep_freed_memory
from wlpeaks._types import Array
from wlpeaks.io.sources import MapSource
from wlpeaks.sky import fourier
from wlpeaks.sky.maps import Map
from wlpeaks.suites.mocks.lightcone import LIGHTEST_HALO, SHELLS, LightCone, light_cone
from wlpeaks.suites.mocks.profiles import CONCENTRATIONS, profile_tables

_CELL_ARCMIN = 1.64  # The large-scale field's resolution.
_BEAM_ARCMIN = 0.29  # The Gaussian blur that stands for an N-body map's finite resolution.
_MIN_EXPECTED_HALOES = 1e-5  # Classes with fewer haloes per field are left out.
_COARSEST_ARCMIN = 0.42  # Maps with larger pixels are painted finer, then averaged.
# Noise streams that no model of a suite has: model keys have 31 bits.
_FIELD_STREAM = 0xFFFFFFFE
_SHOT_STREAM = 0xFFFFFFFD


@dataclass(frozen=True)
class HaloModel(MapSource):
    """The source of one cosmology's mock maps. An item is a realisation number.

    Notes
    -----
    Each shell of the light cone has an independent lognormal overdensity, from a Gaussian field g
    of variance s^2. Haloes of linear bias b are Poisson-sampled with a density proportional to
    exp(beta g), where beta gives them b^2 times the field's variance::

        delta = exp(g - s^2 / 2) - 1
        beta^2 = ln[1 + b^2 (exp(s^2) - 1)] / s^2

    In the Born approximation, with W the lensing efficiency at the comoving distance chi::

        kappa = sum_haloes W M u(theta) / (rho chi^2) + sum_slices W dchi (1 - f) delta - mean

    Here u is the projected NFW profile with unit integral over the sky, rho the mean density, and
    f the share of the mass in painted haloes, weighted by beta. Unresolved haloes add white shot
    noise, and a Gaussian beam blurs the result.
    """

    omega_m: float
    sigma_8: float
    pixels: int
    field_deg: float
    redshifts: tuple[float, ...]
    seed: int

    def name(self, item: int) -> str:
        return f"mock {item} of omega_m={self.omega_m:g}, sigma_8={self.sigma_8:g}"

    def stamp(self, item: int) -> "HaloModel":
        return self

    def load(self, item: int) -> Map:
        planes = _painter(self).paint(int(item))
        data = planes[0] if len(planes) == 1 else np.stack(planes)
        return Map(
            data, 60 * self.field_deg / self.pixels, self.name(item), mock_redshifts=self.redshifts
        )


def _per_shell(per_slice: Array) -> Array:
    return per_slice.reshape(SHELLS, -1, *per_slice.shape[1:]).sum(axis=1)


def _whole_plane(response: Array) -> Array:
    """An even response, from its half plane."""
    side = response.shape[-2]
    columns = np.minimum(np.arange(side), side - np.arange(side))
    return np.ascontiguousarray(response[..., columns], np.float32)


def _filtered(maps: Array, responses: Array) -> Array:
    """An even number of maps. Each pair comes back as the two parts of one complex map."""
    modes = fourier.fft2(maps)
    pairs = fourier.fft2(
        modes[::2] * responses[::2] + modes[1::2] * (1j * responses[1::2]), inverse=True
    )
    return np.stack([pairs.real, pairs.imag], axis=1).reshape(maps.shape)


class _Lens:
    """What the light cone does to sources at one distance."""

    def __init__(
        self, cone: LightCone, source: int, field: float, pixels: int, variance: Array
    ) -> None:
        pixel = field / pixels
        efficiency = cone.efficiency(source)
        resolved = cone.masses >= LIGHTEST_HALO
        expected = cone.abundance * ((field * cone.distances) ** 2 * cone.thickness)[:, None]
        # One halo's convergence, summed over the pixels.
        amount = np.outer(efficiency / (cone.distances * pixel) ** 2, cone.masses / cone.density)
        # The exponent that gives a class the variance of a linearly biased field.
        per_slice = np.repeat(variance, len(cone.distances) // SHELLS)[:, None]
        bias = np.sqrt(np.log1p(cone.bias**2 * np.expm1(per_slice)) / per_slice)
        painted = resolved & (expected > _MIN_EXPECTED_HALOES) & (amount > 0)
        slices, masses = np.nonzero(painted)
        profile = np.interp(cone.concentration, CONCENTRATIONS, np.arange(len(CONCENTRATIONS)))
        # A class is the haloes of one mass in one slice. The native painter reads these columns.
        self.classes = np.column_stack(
            [
                expected[painted],
                bias[painted],
                cone.radii[masses] / (cone.distances[slices] * pixel),
                amount[painted],
                slices * SHELLS // len(cone.distances),
                profile[painted].round(),
                np.flatnonzero(painted),
            ]
        )
        # With those of a profile together, its table stays in the cache.
        self.classes = self.classes[np.argsort(self.classes[:, 5], kind="stable")]
        self.mean = float((expected * amount)[painted].sum() / pixels**2)
        self.shot_noise = float(np.sqrt((expected * amount**2)[:, ~resolved].sum()) / pixels)
        # The diffuse mass carries whatever part of the large-scale field the haloes do not.
        in_haloes = (cone.abundance * cone.masses * bias * painted).sum(axis=1) / cone.density
        self.diffuse = _per_shell(efficiency * cone.thickness * (1 - in_haloes)).astype(np.float32)


class _Painter:
    def __init__(self, model: HaloModel) -> None:
        self.model = model
        keep_freed_memory()
        cone = light_cone(model.omega_m, model.sigma_8, model.redshifts)
        field = np.radians(model.field_deg)
        self.oversampling = int(np.ceil(60 * model.field_deg / model.pixels / _COARSEST_ARCMIN))
        pixels = model.pixels * self.oversampling
        wanted = fourier.fast_length(max(round(60 * model.field_deg / _CELL_ARCMIN), 16))
        side = min(wanted, pixels)
        self.pixels = pixels
        self.side = side

        # Limber's approximation gives the power of each shell's mean overdensity.
        fy = fft.fftfreq(side)[:, None]
        fx = fft.rfftfreq(side)
        ell = np.maximum(np.hypot(fy, fx), 1 / side) * 2 * np.pi * side / field
        grid = np.geomspace(ell.min(), ell.max() * 1.01, 48)
        slices = len(cone.distances) // SHELLS
        power = _per_shell(cone.field_power(grid) / cone.distances[:, None] ** 2)
        power /= cone.thickness * slices**2 * (field / side) ** 2
        power = np.array([np.interp(ell, grid, shell) for shell in power])
        power[:, 0, 0] = 0
        # A lognormal field has the correlation xi when its logarithm has ln(1 + xi).
        power = np.maximum(fft.rfft2(np.log1p(fft.irfft2(power, (side, side)))).real, 0)
        power[:, 0, 0] = 0
        self.amplitude = _whole_plane(np.sqrt(power))
        self.variance = fft.irfft2(power, (side, side))[:, 0, 0]
        self.normalisation = np.exp(-self.variance / 2).astype(np.float32)
        self.lenses = [
            _Lens(cone, i, field, pixels, self.variance) for i in range(len(model.redshifts))
        ]
        # Undo the smoothing that bilinear interpolation will do.
        cell_window = np.sinc(fy) * np.sinc(fx)
        pixel_window = np.sinc(fy * side / pixels) * np.sinc(fx * side / pixels)
        self.sharpen = _whole_plane((pixel_window / cell_window) ** 2)
        # The discrete Gaussian keeps its variance even when it is narrower than a pixel.
        beam = _BEAM_ARCMIN * pixels / (60 * model.field_deg)
        self.beam = special.ive(np.arange(round(4 * beam) + 2), beam**2)

    def _noise(
        self, maps: Array, stream: int, realisation: int, numbers: Array, sigma: float
    ) -> Array:
        draws = np.array([(0, stream, realisation, n) for n in numbers], np.uint32)
        return _native.add_noise(maps, _native.Noise(draws, self.model.seed, sigma), threads=1)

    def paint(self, realisation: int) -> list[Array]:
        shape = (self.side, self.side)
        white = self._noise(
            np.zeros(shape, np.float32), _FIELD_STREAM, realisation, np.arange(SHELLS), 1
        )
        gaussian = _filtered(white, self.amplitude)
        density = np.exp(gaussian)
        highest = gaussian.max(axis=(1, 2))
        planes = []
        for lens in self.lenses:
            diffuse = np.einsum("s,syx->yx", lens.diffuse * self.normalisation, density)
            diffuse = fourier.convolved(diffuse, self.sharpen, shape).real
            diffuse = diffuse - np.float32(lens.mean + lens.diffuse.sum())
            kappa = _native.paint_map(
                diffuse,
                self.pixels,
                lens.classes,
                gaussian,
                self.variance,
                highest,
                profile_tables(),
                self.model.seed,
                realisation,
            )
            kappa = self._noise(kappa, _SHOT_STREAM, realisation, np.arange(1), lens.shot_noise)[0]
            kappa = _native.smooth(kappa, self.beam, boundary="periodic", threads=1)
            if self.oversampling > 1:
                kappa = _native.degrade(kappa, self.oversampling, threads=1)
            planes.append(kappa)
        return planes


@lru_cache(maxsize=128)
def _painter(model: HaloModel) -> _Painter:
    return _Painter(model)
