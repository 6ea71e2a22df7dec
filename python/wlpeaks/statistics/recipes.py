"""Named sets of statistics. Their scales are in pixels, and they are in units of any noise."""

from collections.abc import Callable, Sequence
from functools import partial

from wlpeaks.errors import InputError
from wlpeaks.forward.survey import Survey
from wlpeaks.statistics.statistic import Statistic

SCALES = (0, 1, 2, 4)
_WIDTHS_IN_A_MAP = 12


def at_scales(
    survey: Survey, scales: Sequence[float] = SCALES, widths: float = _WIDTHS_IN_A_MAP
) -> list[Callable[..., Statistic]]:
    """What makes a statistic at each scale, but for those of which a map holds too few widths."""
    assert survey.pixel_arcmin and survey.shape
    return [
        partial(
            Statistic, smoothing_arcmin=pixels * survey.pixel_arcmin, noise_units=survey.is_noisy
        )
        for pixels in scales
        if pixels == scales[0] or widths * pixels <= min(survey.shape[-2:])
    ]


def multiscale(survey: Survey) -> list[Statistic]:
    """Height, two kinds of steepness and the depth of minima at each scale, and the power spectrum."""
    unsmoothed, *smoothed = at_scales(survey)
    # Unsmoothed, the Laplacian and the minima see only noise.
    statistics = [unsmoothed("height"), unsmoothed("sobel")]
    for at in smoothed:
        statistics += [at("height"), at("sobel"), at("laplace1"), at("height", minima=True)]
    return [*statistics, Statistic("power")]


def multiscale_pdf(survey: Survey) -> list[Statistic]:
    """The PDF at five scales, and the power spectrum. docs/statistics.md says why it is the default."""
    return [*(at("pdf") for at in at_scales(survey, (0, 0.6, 1, 2, 4))), Statistic("power")]


def starlet_l1(survey: Survey) -> list[Statistic]:
    """The l1-norms of four starlet levels and of the coarse map (Ajani, Starck & Pettorino 2021)."""
    levels = at_scales(survey, (2, 4, 8, 16), widths=6)
    return [*(at("l1", filter="starlet") for at in levels), levels[-1]("l1", filter="coarse")]


def aperture_peaks(survey: Survey) -> list[Statistic]:
    """The heights of the peaks of aperture mass, as in KiDS (Martinet et al. 2018), at three scales."""
    return [at("height", filter="aperture") for at in at_scales(survey, (1, 2, 4))]


PRESETS = {
    recipe.__name__: recipe for recipe in (multiscale, multiscale_pdf, starlet_l1, aperture_peaks)
}


def preset(name: str, survey: Survey) -> list[Statistic] | None:
    """The statistics of the preset, or None if there is none of that name."""
    if (recipe := PRESETS.get(name.strip().lower().replace("-", "_"))) is None:
        return None
    if survey.pixel_arcmin is None or survey.shape is None:
        raise InputError(
            f"{name} needs a pixel scale (`pixel_arcmin=`), and a suite needs parameters"
        )
    return recipe(survey)


def families(survey: Survey) -> dict[str, list[Statistic]]:
    """What `compare` compares by default: each kind at the scales of `multiscale`, and each preset."""
    presets = {name: preset(name, survey) or [] for name in PRESETS}
    _, *smoothed = scales = at_scales(survey)
    rows = {
        "power": [Statistic("power")],
        "height": [at("height") for at in scales],
        "steepness": [at("sobel") for at in scales] + [at("laplace1") for at in smoothed],
        "minima": [at("height", minima=True) for at in smoothed],
    }
    for kind in ("pdf", "l1", "moments", "minkowski", "betti"):
        rows[kind] = [at(kind) for at in scales]
    rows |= {"scattering": [Statistic("scattering")]} | presets
    return {name: own for name, own in rows.items() if own}
