"""What a trained statistic has learned from, and so which maps it must not be given."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wlpeaks._runtime.digests import fingerprint
from wlpeaks._types import Array
from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.io.formats import survey as survey_format
from wlpeaks.io.formats.network import Seen
from wlpeaks.parameters import with_s8
from wlpeaks.sky.likeness import Appearance, same_skies


def _observing(survey: Survey) -> dict[str, str]:
    """What makes its maps look as they do. How well its noise is known does not."""
    record = survey_format.record(survey) | {
        "subtract_mean": survey.is_noisy and survey.subtract_mean
    }
    record.pop("noise_uncertainty", None)
    record["pixel_arcmin"] = survey.pixel_arcmin and f"{survey.pixel_arcmin:.4g}"
    return {name: fingerprint(value) for name, value in record.items()}


@dataclass(frozen=True, eq=False)
class Experience:
    """A network's survey, and the realisation numbers or groups that trained it or chose its epoch.

    A checkpoint of format version 1 has no record of the maps themselves, so its `seen` is None.
    """

    survey: Survey
    skies: Array
    seen: Seen | None
    only_suite: (
        tuple[str, str | None] | None
    )  # The digests of its maps and groups, if it had just one.

    @classmethod
    def of(
        cls,
        survey: Survey,
        split: Mapping[str, Array],
        seen: Seen | None,
        settings: Mapping[str, Any],
    ) -> "Experience":
        only_suite = (
            None if settings.get("start") else (settings["suite"], settings.get("grouping"))
        )
        return cls(survey, np.union1d(split["train"], split["validation"]), seen, only_suite)

    def check_survey(self, survey: Survey) -> None:
        ours, theirs = _observing(self.survey), _observing(survey)
        if changed := [name for name in ours if ours[name] != theirs[name]]:
            raise InputError(
                f"the network was trained on {self.survey.describe()}, and this survey has another "
                f"{', '.join(changed)}; give the survey that it was trained with"
            )

    def check_maps(self, maps: Array, name: str) -> None:
        """Refuse observed maps if most are unlike the training maps."""
        if self.seen is None:
            return
        usual = Appearance(self.seen.centre, self.seen.whitening)
        if 2 * sum(map(usual.fits, maps)) < len(maps):
            simulated = " A simulated map needs `add_noise=True`." * self.survey.is_noisy
            raise InputError(
                f"{name} is unlike the maps that the network was trained on ({self.survey.describe()}) "
                "in its roughness, extremes or mean. Look for other noise, smoothing, units or sign, "
                f"or a fill value.{simulated}"
            )

    def knows_cosmologies(self, parameters: Mapping[str, Array]) -> Array:
        """For each cosmology, whether it may have been trained on."""
        columns = with_s8(parameters)
        known = with_s8(self.seen.cosmologies) if self.seen else {}
        are_equal = np.ones((len(next(iter(columns.values()), [0])), 1), bool)
        for name in known.keys() & columns.keys():
            are_equal = are_equal & np.isclose(
                columns[name][:, None], known[name], rtol=1e-5, atol=0
            )
        return np.asarray(are_equal.any(axis=1))

    def recognises(self, signatures: Array, skies: Sequence[Array], are_groups: bool) -> Array:
        """For every map of a suite, whether it has learned from that sky. `skies` is by model.

        A map at a distant cosmology may not look like the training map with its seeds. So the numbers
        that most models are known by hold for every model whose own matches agree with them.
        """
        assert self.seen is not None
        matches = same_skies(signatures, self.seen.signatures)
        numbers, is_known = np.concatenate(skies), matches >= 0
        if not is_known.any():
            return is_known
        by_model = np.split(is_known, np.cumsum(list(map(len, skies)))[:-1])
        matched = [
            frozenset(own[found].tolist()) for own, found in zip(skies, by_model, strict=True)
        ]
        usual = Counter(filter(None, matched)).most_common(1)[0][0]
        if (self.seen.skies[matches] == numbers)[is_known].all():  # They are numbered as they were.
            usual = frozenset(self.seen.skies.tolist())
        if are_groups:
            return np.isin(numbers, list(usual.union(*matched)))
        dropped = (list(usual if own <= usual else own) for own in matched)
        return np.concatenate(list(map(np.isin, skies, dropped)))
