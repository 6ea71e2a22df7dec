"""What a trained statistic has learned from, and so which maps it must not be given."""

from collections.abc import Mapping
from dataclasses import dataclass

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

    @classmethod
    def of(cls, survey: Survey, split: Mapping[str, Array], seen: Seen | None) -> "Experience":
        return cls(survey, np.union1d(split["train"], split["validation"]), seen)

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

    def known_skies(self, skies: Array, signatures: Array) -> Array:
        """Those of a suite's skies that it has learned from, given the signature of one map of each.

        One that is recognised under its old number shows that the suite is numbered as it was.
        """
        if self.seen is None:
            return np.intersect1d(skies, self.skies)
        matches = same_skies(signatures, self.seen.signatures)
        is_known = matches >= 0
        if (self.seen.skies[matches] == skies)[is_known].any():
            is_known |= np.isin(skies, self.seen.skies)
        return skies[is_known]
