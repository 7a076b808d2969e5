"""Galaxies made ready to stack: masked, shifted to their rest frames, and normalised."""

from collections.abc import Sequence
from functools import partial
from math import hypot
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lyakit._support.arrays import Array, median
from lyakit._support.constants import KMS_PER_ANGSTROM, LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.finding.galaxies import FoundGalaxies, around_lines
from lyakit.finding.members import Member
from lyakit.finding.windows import SEARCH, Galaxies, LineWindows, Surroundings, bridged
from lyakit.inference.config import FitConfig
from lyakit.inference.measuring import Measuring
from lyakit.inference.method import Job, remarks_on
from lyakit.measuring.distance import NEAREST, sphere_area
from lyakit.measuring.exposures import observe_galaxies
from lyakit.measuring.measurer import Measurer
from lyakit.measuring.observation import Observation
from lyakit.measuring.photometry import photometric_continuum
from lyakit.measuring.shared_rows import DETECTED
from lyakit.results.galaxies import Outcome, Results
from lyakit.spectra.pixels import velocity
from lyakit.spectra.units import F_LAMBDA
from lyakit.stacking.continua import divisors_of

Normalisation: TypeAlias = Literal["none", "continuum", "flux", "peak", "luminosity"]
SWAMPED = 5.0
"""A pixel is left out if its error is so many times the usual one, and tops the line's peak."""
UNUSABLE = {
    "none": "",
    "continuum": "Its continuum was subtracted or is cut off, and it has no m_uv and flux unit.",
    "flux": "No line is detected, so there is no flux to normalise by.",
    "peak": "No line is detected, so there is no peak to normalise by.",
    "luminosity": f"A luminosity needs a redshift above {NEAREST} and a flux unit (--flux-unit).",
}
NO_CONTINUUM = "No continuum is detected, even in all the spectra that have no m_uv together."


class RestFrame(NamedTuple):
    """One galaxy in its rest frame.

    Attributes:
        exposures: the pixels of each, with no gaps. A bad one has an infinite error, and a flux
            that bridges it.
        left_out: how many of its other spectra disagree with those, or are of another kind.
        scale, unit: what the flux was divided by, and its unit before that.
        blur, step: the km/s of its line-spread function's FWHM, or NaN; and of a pixel.
        offset: the km/s of its peak from systemic; NaN if it has no line.
        has_exact_z: whether a round redshift is no rough one.
        continuum, continuum_error: if it was normalised by its continuum, what that now is.
        has_photometry: whether that continuum is from photometry.
        z_error: the error of its redshift, in km/s.
    """

    exposures: list[Surroundings]
    left_out: int
    z: float
    scale: float
    unit: str | None
    blur: float
    step: float
    offset: float
    has_exact_z: bool
    continuum: float
    continuum_error: float
    has_photometry: bool
    z_error: float = 0.0

    def over(self, divisor: float) -> "RestFrame":
        """The same galaxy, with its flux divided once more."""
        return self._replace(
            exposures=[
                x._replace(flux=x.flux / divisor, error=x.error / divisor) for x in self.exposures
            ],
            scale=self.scale * divisor,
            continuum=self.continuum / divisor,
            continuum_error=self.continuum_error / divisor,
        )


class Shifting(Measuring):
    """The method whose `details` are each galaxy's `RestFrame`, at the redshift given."""

    resamples = 0

    def __init__(self, config: FitConfig, normalise: Normalisation, half_range: float) -> None:
        super().__init__(config, Measurer())
        self._normalise, self._reach = normalise, 1.3 * KMS_PER_ANGSTROM * half_range + SEARCH

    def find(self, members: Sequence[Member], job: Job) -> FoundGalaxies:
        return around_lines(members, job.z, forced=True, surroundings=self._reach, **self.searching)

    def run(self, galaxies: Galaxies, job: Job) -> Results:
        lines, z = galaxies[0], job.z[galaxies[0].index]
        seen = observe_galaxies(galaxies, remarks := remarks_on(galaxies), z)
        photometry = [known.photometry for known in job.known_of(lines)]
        divisors = divisors_of(seen, photometric_continuum(lines, z, photometry, remarks))
        height = seen.profiles.unit * (seen.profiles.smooth * seen.profiles.near).max(axis=1)
        scales = _scales(seen, height, divisors.level, z, self._normalise)
        lift = divisors.lift[:, None] * (self._normalise == "continuum")
        exposures = [
            _in_rest_frame(one, z, height, scales, lift * _gave_continuum(one, seen))
            for one in (lines, *seen.exposures)
        ]
        offsets = np.where(lines.is_forced, np.nan, velocity(seen.red, LYA * (1 + z)))
        blurs, is_cgs, outcomes = SPEED_OF_LIGHT / lines.resolving_power, lines.in_cgs, []
        for row, step in enumerate(lines.step.tolist()):
            if not scales[row] > 0:
                outcomes.append(Outcome(failure=LyakitError(UNUSABLE[self._normalise])))
                continue
            galaxy = partial(
                RestFrame,
                exposures=[pixels.select(row) for pixels in exposures],
                left_out=len(seen.others),
                z=float(z[row]),
                scale=float(scales[row]),
                unit=F_LAMBDA if is_cgs[row] else lines.stated_unit,
                blur=blurs[row],
                step=step,
                offset=offsets[row],
                has_exact_z=lines.has_exact_z,
                continuum=divisors.continuum[row],
                continuum_error=divisors.continuum_error[row],
                has_photometry=divisors.has_photometry[row],
            )
            outcomes.append(Outcome(details=galaxy))
        return Results(lines.index, outcomes)


def with_unit_continuum(members: Sequence[RestFrame | str]) -> list[RestFrame | str]:
    """The members of one stack, or why each is left out, once the mean continuum is 1.

    A faint galaxy's divisor is not quite its continuum, which only the whole sample can show.
    """
    own = {
        at: x for at, x in enumerate(members) if isinstance(x, RestFrame) and not x.has_photometry
    }
    total = sum(one.continuum for one in own.values())
    is_detected = total > DETECTED * hypot(*(one.continuum_error for one in own.values()))
    scaled = {
        at: one.over(total / len(own)) if is_detected else NO_CONTINUUM for at, one in own.items()
    }
    return [scaled.get(at, one) for at, one in enumerate(members)]


def _gave_continuum(lines: LineWindows, seen: Observation) -> Array:
    """(n, M): which pixels of the `surroundings` of one of the exposures gave the continuum."""
    main, used = seen.profiles.lines, seen.profiles.continuum.used
    if lines is main:
        return used
    wavelength = lines.surroundings.wavelength
    return np.asarray(np.interp(wavelength, main.surroundings.wavelength[0], used[0]))


def _in_rest_frame(
    lines: LineWindows, z: Array, height: Array, scales: Array, lift: Array
) -> Surroundings:
    """The flux, plus the `lift`, is per rest-frame Å, so that a line keeps its flux."""
    wavelength, flux, noise = lines.surroundings
    # A prism is far noisier at Lyα than over most of its range.
    usual = np.maximum(median(noise, noise < np.inf), median(lines.error, lines.good))
    good = noise < np.maximum(SWAMPED * usual, height)[:, None]
    stretch = 1 + z[:, None]
    factor = stretch / scales[:, None]
    error = np.where(good, noise, np.inf)
    return Surroundings(wavelength / stretch, factor * bridged(flux + lift, good), factor * error)


def _scales(
    seen: Observation, height: Array, continuum: Array, z: Array, normalise: Normalisation
) -> Array:
    """What each rest-frame flux density is divided by; NaN where that is not known."""
    lines = seen.profiles.lines
    has_line = ~lines.is_forced & (seen.flux.flux > 0)
    scale, is_usable = {
        "none": (np.ones(len(z)), np.ones(len(z), bool)),
        "continuum": (continuum * (1 + z), continuum > 0),
        "flux": (seen.flux.flux, has_line),
        "peak": (height * (1 + z), has_line),
        "luminosity": (1 / sphere_area(np.maximum(z, NEAREST)), lines.in_cgs & (z > NEAREST)),
    }[normalise]
    return np.where(is_usable, scale, np.nan)
