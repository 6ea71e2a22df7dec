"""The one way from a simulated map to a mock observation."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wlpeaks import _native
from wlpeaks._native.arrays import dense, host_array
from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Array
from wlpeaks.errors import InputError, expect
from wlpeaks.forward import geometry
from wlpeaks.forward.distributions import Gaussian
from wlpeaks.forward.draws import Draws
from wlpeaks.forward.inversion import KaiserSquires, ToShear
from wlpeaks.forward.noise import RotatedGalaxies, ShapeNoise
from wlpeaks.forward.steps import Mask, MeanSubtraction, Smoothing, Step
from wlpeaks.forward.survey import Survey
from wlpeaks.sky.batches import Maps
from wlpeaks.sky.grids import FlatGrid
from wlpeaks.sky.maps import Map
from wlpeaks.sky.shear import as_pairs

# In the order in which they happen to the sky.
STEPS: tuple[type[Step], ...] = (
    ToShear,
    ShapeNoise,
    RotatedGalaxies,
    KaiserSquires,
    Smoothing,
    Mask,
    MeanSubtraction,
)


@dataclass(frozen=True, eq=False)
class ForwardModel:
    """What a survey does to maps. Measuring, forecasts and networks all go through it.

    Attributes
    ----------
    survey
        One whose shape is known, as from `Survey.for_maps_like` or `MassMap.survey`.
    boundary
        ``drop`` or ``periodic``.
    """

    survey: Survey
    boundary: str = "drop"
    grid: FlatGrid = field(init=False)
    steps: tuple[Step, ...] = field(init=False)

    def __post_init__(self) -> None:
        expect(self.survey, Survey, "wl.Survey.of(name).for_maps_like(a_map)")
        if self.survey.shape is None:
            raise InputError("the survey has no shape yet; use survey.for_maps_like(a_map)")
        ny, nx = self.survey.shape[-2:]
        steps = (kind.of(self.survey) for kind in STEPS)
        object.__setattr__(self, "grid", FlatGrid(ny, nx, self.survey.pixel_arcmin, self.boundary))
        object.__setattr__(self, "steps", tuple(step for step in steps if step is not None))

    @cached_property
    def _digest(self) -> str:
        return fingerprint(self.survey, self.boundary)

    # Equal models share what was planned for them, also after the trip to a worker.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, ForwardModel) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @property
    def shape(self) -> tuple[int, ...]:
        bins = self.survey.redshift_bins
        return (bins, *self.grid.shape) if bins else self.grid.shape

    @property
    def parameters(self) -> dict[str, Gaussian]:
        """The prior of each parameter of its steps, such as ``noise_level``."""
        return {name: prior for step in self.steps for name, prior in step.parameters.items()}

    def drawn(self, draws: Draws) -> Draws:
        """The draws with a value of each parameter, from its prior. Their noise stays as it is."""
        values = {name: prior.ppf(draws.uniform(name)) for name, prior in self.parameters.items()}
        return replace(draws, values=values)

    def resample(self, kappa: Map, *, threads: int | None = None) -> Array:
        """A simulated map on pixels of the survey's size: a signal for `simulate`."""
        if not self.survey.from_shear:
            return self.survey.match(kappa, threads=threads)
        return geometry.covering(kappa, self.shape, self.grid.scale("shear"), threads)

    def check_batch(self, maps: Array, draws: Draws | None) -> None:
        # Shear is of the whole simulation, which may be larger than the survey.
        shape = maps.shape[1:]
        if draws is not None:
            expect(draws, Draws, "wl.Draws(keys, seed)")
            if self.survey.from_shear:
                shape = (*shape[:-2], *map(min, shape[-2:], self.grid.shape))
        if shape != self.shape:
            sides = ", ".join(map(str, self.shape))
            raise InputError(
                f"the survey needs the shape (n, {sides}), and this batch has {maps.shape}"
            )

    def simulate(
        self, signals: Array, draws: Draws, *, threads: int | None = None, device: str | None = None
    ) -> Maps:
        """A mock observation for each draw. The result's `data` is NaN where masked."""
        where = _native.Where(threads=threads, device=device)
        signals = dense(host_array(signals))
        self.check_batch(signals, draws)
        if not len(draws):
            return Maps(np.empty((0, *self.shape), signals.dtype), self.grid, _native.ANYWHERE)
        if not self.survey.is_noisy and not np.array_equal(draws.signals, range(len(signals))):
            signals = signals[draws.signals]
        split = self._steps_on_host(where)
        maps = Maps(signals, self.grid, where | {"device": None} if split else where)
        for done, step in enumerate(self.steps, 1):
            maps = step(maps, draws)
            maps = replace(maps, where=where) if done == split else maps
        return maps

    def _steps_on_host(self, where: _native.Where) -> int:
        """For a GPU that cannot do FFTs: how many steps come before the maps go up."""
        last = max((i for i, step in enumerate(self.steps, 1) if step.needs_ffts), default=0)
        if not last or _native.gpu_index(where["device"]) is None:
            return 0
        return (
            0 if _native.gpu_fourier.library(_native.choose(where["device"], None).where) else last
        )

    def wrap(self, observed: Array, where: _native.Where) -> Maps:
        # The maps are known to be on the survey's pixels.
        maps = Maps(observed, self.grid, where)
        for step in self.steps:
            maps = step.of_observed(maps)
        return maps

    def accept(
        self, observed: Map, *, threads: int | None = None, device: str | None = None
    ) -> Maps:
        """An observed map as a batch of one. If it does not fit the survey, it is refused."""
        pixels = dense(self.survey.match(observed, threads=threads))
        self.survey.check_noise_of(observed)
        maps = self.wrap(pixels[None], _native.Where(threads=threads, device=device))
        if observed.shear is None or observed.shear.shape != pixels.shape:
            return maps
        return replace(maps, shear=as_pairs(np.ascontiguousarray(observed.shear))[None])

    def stand_in(
        self, kappa: Map, seed: int, *, threads: int | None = None, device: str | None = None
    ) -> Maps:
        """A mock observation of a map that is of no suite. Its pixels are the key of its noise."""
        draws = Draws.standing_in(self.survey.signal(kappa, threads=threads), seed)
        signal = self.resample(kappa, threads=threads)
        return self.simulate(signal[None], draws, threads=threads, device=device)
