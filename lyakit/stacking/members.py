"""Galaxies made ready to stack: masked, shifted to their rest frames, and normalised."""

from collections.abc import Sequence
from functools import partial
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
from lyakit.measuring.shared_rows import is_subtracted
from lyakit.results.galaxies import Outcome, Results
from lyakit.spectra.pixels import velocity
from lyakit.spectra.units import F_LAMBDA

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


class Continuum(NamedTuple):
    """One galaxy's continuum at Lyα.

    Attributes:
        level, error: per rest-frame Å, before it is normalised.
        from_photometry: if not, it is measured, and may be undetected or negative.
        used: for each exposure, which of its pixels gave that measurement.
    """

    level: float
    error: float
    from_photometry: bool
    used: list[Array]


class RestFrame(NamedTuple):
    """One galaxy in its rest frame.

    Attributes:
        exposures: the pixels of each, with no gaps. A bad one has an infinite error, and a flux
            that bridges it.
        left_out: how many of its other spectra disagree with those, or are of another kind.
        scale, unit: what the flux was divided by, and its unit before that.
        blur, step: the km/s of its line-spread function's FWHM, or NaN; and of a pixel.
        offset: the km/s of its peak from systemic; NaN if it has no line.
        has_filled_slit: whether the galaxy may be sharper than that.
        has_exact_z: whether a round redshift is no rough one.
        ebv_mw: the Milky Way's E(B-V), for which it is corrected.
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
    has_filled_slit: bool
    has_exact_z: bool
    continuum: Continuum
    ebv_mw: float
    z_error: float = 0.0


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
        observation = observe_galaxies(galaxies, remarks := remarks_on(galaxies), z, z_error=0)
        photometry = [known.photometry for known in job.known_of(lines)]
        uv, profiles = photometric_continuum(lines, z, photometry, remarks), observation.profiles
        measured, others = profiles.continuum, observation.exposures
        has_uv = np.isfinite(uv.level)
        level = (1 + z) * np.where(has_uv, uv.level, measured.level)
        error = (1 + z) * np.where(has_uv, uv.level * uv.spread, measured.error)
        used = [measured.used, *(_gave_continuum(window, observation) for window in others)]
        height = profiles.unit * (profiles.smooth * profiles.near).max(axis=1)
        scales = _scales(observation, height, has_uv, z, self._normalise)
        exposures = [_in_rest_frame(window, z, height, scales) for window in (lines, *others)]
        offsets = np.where(lines.is_forced, np.nan, velocity(observation.red, LYA * (1 + z)))
        blurs, is_cgs, outcomes = SPEED_OF_LIGHT / lines.resolving_power, lines.in_cgs, []
        for row, step in enumerate(lines.step.tolist()):
            if not scales[row] > 0:
                outcomes.append(Outcome(failure=LyakitError(UNUSABLE[self._normalise])))
                continue
            galaxy = partial(
                RestFrame,
                exposures=[pixels.select(row) for pixels in exposures],
                left_out=len(observation.others),
                z=float(z[row]),
                scale=float(scales[row]),
                unit=F_LAMBDA if is_cgs[row] else lines.stated_unit,
                blur=blurs[row],
                step=step,
                offset=offsets[row],
                has_filled_slit=lines.has_filled_slit,
                has_exact_z=lines.has_exact_z,
                continuum=Continuum(level[row], error[row], has_uv[row], [x[row] for x in used]),
                ebv_mw=job.known[lines.index[row]].ebv_mw,
            )
            outcomes.append(Outcome(details=galaxy))
        return Results(lines.index, outcomes)


def _gave_continuum(exposure: LineWindows, observation: Observation) -> Array:
    """(1, M): which of a further exposure's pixels lie where the first's gave the continuum."""
    first, used = observation.lines.surroundings.wavelength, observation.profiles.continuum.used
    return np.asarray(np.interp(exposure.surroundings.wavelength, first[0], used[0]) > 0.5)


def _in_rest_frame(lines: LineWindows, z: Array, height: Array, scales: Array) -> Surroundings:
    """The flux is per rest-frame Å, so that a line keeps its flux."""
    wavelength, flux, noise = lines.surroundings
    # A prism is far noisier at Lyα than over most of its range.
    usual = np.maximum(median(noise, noise < np.inf), median(lines.error, lines.good))
    good = noise < np.maximum(SWAMPED * usual, height)[:, None]
    stretch = 1 + z[:, None]
    factor = stretch / scales[:, None]
    error = np.where(good, noise, np.inf)
    return Surroundings(wavelength / stretch, factor * bridged(flux, good), factor * error)


def _scales(
    observation: Observation, height: Array, has_uv: Array, z: Array, normalise: Normalisation
) -> Array:
    """What each rest-frame flux density is divided by; NaN where that is not known."""
    lines, level = observation.lines, observation.profiles.continuum
    has_line = ~lines.is_forced & (observation.flux.flux > 0)
    has_continuum = has_uv | ~(level.in_tail | is_subtracted(observation, "auto"))
    scale, is_usable = {
        "none": (np.ones(len(z)), np.ones(len(z), bool)),
        "continuum": (np.ones(len(z)), has_continuum),  # Its divisor depends on the whole stack.
        "flux": (observation.flux.flux, has_line),
        "peak": (height * (1 + z), has_line),
        "luminosity": (1 / sphere_area(np.maximum(z, NEAREST)), lines.in_cgs & (z > NEAREST)),
    }[normalise]
    return np.where(is_usable, scale, np.nan)
