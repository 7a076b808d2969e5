"""Which shapes a quantity's population may have, and over what range."""

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.measuring.shared_rows import DETECTED
from lyakit.populations.hierarchy import Likelihoods
from lyakit.populations.sampled import BEYOND_CHANCE, Sampled
from lyakit.populations.shape import EXPONENTIAL, GAUSSIAN, LOGNORMAL, SHAPES, Shape
from lyakit.populations.tables import is_equivalent_width

MARGIN, LOG_MARGIN = 1.0, 1.0
"""Where no prior bounds a population, it may reach beyond its galaxies by this share of their
range, or in the log by so many dex."""
EMITTERS_SPAN = 3.5
"""dex: weaker emitters cannot be told from non-emitters."""


def named_shape(shape: str | None, log: bool | None) -> str | None:
    """The shape that the user has asked for, if any."""
    if shape is not None and shape not in SHAPES:
        raise unknown_name("shape", shape, SHAPES)
    by_log = None if log is None else LOGNORMAL if log else GAUSSIAN
    if shape and by_log:
        raise LyakitError("Give a shape, or --log or --linear, but not both.")
    return shape or by_log


def shapes_for(
    galaxies: Likelihoods, name: str, asked: str | None, is_pure: bool, shared: bool
) -> list[Shape]:
    """The shapes to choose among, the usual one first.

    Args:
        asked: the only one to offer.
        is_pure: whether to leave out the non-emitters that an equivalent width otherwise has.
    """
    is_fitted = isinstance(galaxies, Sampled)
    is_width = is_equivalent_width(name) and not (is_fitted or is_pure or shared)
    if asked == EXPONENTIAL and (is_fitted or shared):
        raise LyakitError("Only the population of a measured quantity can be exponential.")
    names = [asked or GAUSSIAN]
    if not (asked or shared or is_fitted) and (galaxies.percentiles[:, 1] > 0).any():
        can_be_log = not _surely_negative(galaxies.percentiles)
        names = (
            [EXPONENTIAL, LOGNORMAL, GAUSSIAN]
            if is_width
            else [GAUSSIAN] + [LOGNORMAL] * can_be_log
        )
    shapes = []
    for kind in names:
        is_log, non_emitters = kind != GAUSSIAN, is_width and kind != GAUSSIAN
        if is_log:
            _check_positive(galaxies, name, non_emitters)
        low, high = _range(galaxies, name, is_log)
        low = high - EMITTERS_SPAN if non_emitters else low
        shapes.append(Shape(low, high, is_log, kind == EXPONENTIAL, non_emitters, shared))
    return shapes


def _range(galaxies: Likelihoods, name: str, is_log: bool) -> tuple[float, float]:
    """The population's range: all that the priors allow, or else well beyond the galaxies."""
    percentiles = galaxies.percentiles
    low, high = galaxies.bounds[:, 0].min(), galaxies.bounds[:, 1].max()
    if is_log:
        percentiles, high = np.log10(percentiles[percentiles > 0]), np.log10(high)
        low = np.log10(low) if low > 0 else -np.inf
    if not (margin := LOG_MARGIN if is_log else MARGIN * np.ptp(percentiles)):
        raise LyakitError(f"Every galaxy has exactly the same {name}, {percentiles.flat[0]:g}.")
    low = low if np.isfinite(low) else percentiles.min() - margin
    return float(low), float(high if np.isfinite(high) else percentiles.max() + margin)


def _check_positive(galaxies: Likelihoods, name: str, non_emitters: bool) -> None:
    percentiles, is_fitted = galaxies.percentiles, isinstance(galaxies, Sampled)
    if not (percentiles > 0).any() or (is_fitted and (percentiles[:, 1] < 0).any()):
        raise LyakitError(f"Some galaxies have a negative {name}, so its log cannot be fitted.")
    if not (is_fitted or non_emitters) and (count := _surely_negative(percentiles)):
        raise LyakitError(
            f"{count} galaxies have a negative {name}, by more than noise explains, so its log "
            "cannot be fitted. Leave out --log or --shape."
        )


def _surely_negative(percentiles: Array) -> int:
    """How many measurements are negative, if that is beyond chance even for true values of zero.

    Each of those would add the square of a Gaussian to χ² half of the time.
    """
    _, middle, high = percentiles.T
    sigmas = middle / np.maximum(high - middle, 1e-9 * abs(middle) + 1e-300)
    weak = np.count_nonzero(sigmas < DETECTED)
    chi2 = (np.minimum(sigmas, 0) ** 2).sum()
    is_chance = chi2 <= weak / 2 + BEYOND_CHANCE * np.sqrt(1.25 * weak) + DETECTED**2
    return 0 if is_chance else int(np.count_nonzero(sigmas < 0))
