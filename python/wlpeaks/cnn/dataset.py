"""Mock observations for a user's own training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wlpeaks.cnn.data import MapStore, target_names
from wlpeaks.cnn.splitting import PARTS, split_skies
from wlpeaks.errors import expect, one_of, valid_seed
from wlpeaks.forward.survey import Survey
from wlpeaks.inference.splits import TEST_FRACTION
from wlpeaks.suites.suite import Suite

_CACHE_BYTES = 2**28  # In each of a loader's workers.
_DRAWS = 2**24


class Dataset(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a mock observation (redshift bins, ny, nx) and its parameters, in float32 and unscaled.

    The maps come from the forward model that `measure` uses, and are 0 where masked. Training maps have
    new noise each time that they are read, which ``torch.manual_seed`` fixes, in workers too. The
    other parts always have the noise that `measure` gives them for this `seed`.

    Parameters
    ----------
    part
        ``train``, ``validation`` or ``test``, split by realisation or group as in `train`; or ``all``.
    parameters
        The labels, which may include S8. By default, all that vary.

    Attributes
    ----------
    names, labels, realisations
        The parameters' names, each map's values of them, and its realisation number.
    survey
        With the maps' exact scale, shape and mask.
    """

    def __init__(
        self,
        suite: Suite,
        survey: Survey | str = "noiseless",
        part: str = "train",
        *,
        parameters: Sequence[str] | None = None,
        test_fraction: float = TEST_FRACTION,
        seed: int = 0,
    ) -> None:
        expect(suite, Suite, "wl.open_suite(path)")
        self.part = one_of("part", part, (*PARTS[::-1], "all"))
        self.survey = Survey.of(survey).for_maps_like(suite.geometry, suite.mask)
        self.names = target_names(suite, parameters)
        store = self._store = MapStore(suite, self.survey, self.names, valid_seed(seed), 1)
        store.room = _CACHE_BYTES // store.map_bytes
        skies = store.skies if part == "all" else split_skies(store.skies, test_fraction)[part]
        self._indices = np.flatnonzero(np.isin(store.skies, skies))
        self.labels = store.labels[self._indices]
        self.realisations = store.realisations[self._indices]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        draw = int(torch.randint(1, _DRAWS, ())) if self.part == "train" else 0
        (pixels,) = self._store.observe(self._indices[[int(index)]], draw).data
        observed = torch.from_numpy(pixels).nan_to_num(0.0).reshape(-1, *pixels.shape[-2:])
        return observed, torch.tensor(self.labels[int(index)], dtype=torch.float32)
