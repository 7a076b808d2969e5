"""What a galaxy's spectra show together. Exposures that share a unit and agree are averaged."""

from dataclasses import replace

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.measuring.measurer import USUAL_OPTIONS, Measurer
from lyakit.measuring.observation import Observation, observe, with_absorption
from lyakit.remarks import Remarks, remark
from lyakit.spectra.pixels import velocity

ALIKE = 3.0
"""Spectra whose resolutions differ by less than this factor show the same line."""
AGREE = 3.0
"""Standard deviations within which two measurements agree."""


def observe_galaxies(
    galaxies: Galaxies,
    remarks: Remarks,
    z: Array | None = None,
    options: Measurer = USUAL_OPTIONS,
    systemic: Array | float = np.inf,
    z_error: Array | float = np.nan,
) -> Observation:
    """`observe` for the first of the windows, with the flux, continuum and peak of any others that
    are exposures like it. The rest are its `others`."""
    main, *others = galaxies
    observation = first = observe(main, z, options, systemic=systemic, z_error=z_error)
    if others:
        remarks[0].append(remark("spectra.main", number=main.number))
    for lines in others:
        try:
            is_alike = _is_alike(lines, main)
            exposure = (
                observe(lines, first.z, options, first, systemic, z_error) if is_alike else None
            )
        except LyakitError:  # It lacks the pixels that the first is measured on.
            exposure = None
        if exposure and (speed := _peaks_apart(first, exposure)):
            remarks[0].append(remark("peaks_apart", number=lines.number, speed=speed))
        elif exposure and (sigmas := _disagreement(first, exposure)) < AGREE:
            observation = _averaged(observation, exposure)
            remarks[0].append(remark("spectra.combined", number=lines.number))
            continue
        elif exposure:
            remarks[0].append(remark("spectra.discordant", number=lines.number, sigmas=sigmas))
        observation = observation._replace(others=(*observation.others, lines))
    return with_absorption(observation, options)


def _is_alike(lines: LineWindows, main: LineWindows) -> bool:
    """Whether two spectra of one galaxy share a unit, and have much the same resolution."""
    is_cgs = lines.in_cgs[0], main.in_cgs[0]
    shares_unit = all(is_cgs) or (not any(is_cgs) and lines.stated_unit == main.stated_unit)
    return bool(shares_unit and 1 / ALIKE < lines.element[0] / main.element[0] < ALIKE)


def _peaks_apart(first: Observation, second: Observation) -> float:
    """The km/s between the peaks, if both are clear and they surely differ; and else 0."""
    windows = first.lines, second.lines
    if any(lines.is_faint[0] for lines in windows):
        return 0.0
    speed = float(abs(velocity(second.red, first.red))[0])
    is_resolved = speed > max(lines.element[0] for lines in windows)
    sigmas = _sigmas(first.red, first.red_error, second.red, second.red_error)
    return speed if is_resolved and sigmas > AGREE else 0.0


def _disagreement(first: Observation, second: Observation) -> float:
    """The larger of those in the flux and in the continuum, in standard deviations."""
    level, other_level = first.profiles.continuum, second.profiles.continuum
    return max(
        _sigmas(first.flux.flux, first.flux.error, second.flux.flux, second.flux.error),
        _sigmas(level.level, level.error, other_level.level, other_level.error),
    )


def _averaged(first: Observation, second: Observation) -> Observation:
    flux, error = _mean(first.flux.flux, first.flux.error, second.flux.flux, second.flux.error)
    main, other = first.profiles.continuum, second.profiles.continuum
    level, level_error = _mean(main.level, main.error, other.level, other.error)
    peaks = first.red, first.red_error, second.red, second.red_error
    shows_peak = not second.lines.is_faint[0] and _sigmas(*peaks) < AGREE
    red, red_error = _mean(*peaks) if shows_peak else (first.red, first.red_error)
    return first._replace(
        flux=first.flux._replace(flux=flux, error=error),
        profiles=replace(first.profiles, continuum=main._replace(level=level, error=level_error)),
        red=red,
        red_error=red_error,
        exposures=(*first.exposures, second.lines),
    )


def _sigmas(value: Array, error: Array, other: Array, other_error: Array) -> float:
    return float((abs(value - other) / np.hypot(error, other_error))[0])


def _mean(value: Array, error: Array, other: Array, other_error: Array) -> tuple[Array, Array]:
    """The mean of two measurements, weighted by their inverse variances, and its error."""
    share = 1 / (1 + (error / other_error) ** 2)
    return share * value + (1 - share) * other, error * np.sqrt(share)
