"""The correction for the Milky Way's dust: Cardelli, Clayton & Mathis (1989), with R_V = 3.1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.finding.members import Member
from lyakit.finding.windows import Galaxies
from lyakit.inference.bootstrap import RESAMPLES
from lyakit.inference.method import Job

R_V = 3.1
BALMER_LINES = {"halpha_flux": 6564.6, "hbeta_flux": 4862.7}
"""Their rest wavelengths, in vacuum Å."""


def extinction(wavelength: ArrayLike) -> Array:
    """A(λ) / E(B-V) at these Å, from the paper's equations 2 to 5.

    Below 1000 Å it keeps its value there, and beyond 3.3 µm its power law goes on.
    """
    x = 1e4 / np.maximum(wavelength, 1000.0)
    rise = np.maximum(x - 5.9, 0)
    infrared = (0.574 * R_V - 0.527) * x**1.61
    a = polyval(x - 1.82, [1, 0.17699, -0.50447, -0.02427, 0.72085, 0.01979, -0.7753, 0.32999])
    b = polyval(x - 1.82, [0, 1.41338, 2.28305, 1.07233, -5.38434, -0.62251, 5.3026, -2.09002])
    optical = a * R_V + b
    a = (
        1.752
        - 0.316 * x
        - 0.104 / ((x - 4.67) ** 2 + 0.341)
        - rise**2 * (0.04473 + 0.009779 * rise)
    )
    b = -3.09 + 1.825 * x + 1.206 / ((x - 4.62) ** 2 + 0.263) + rise**2 * (0.213 + 0.1207 * rise)
    ultraviolet = a * R_V + b
    a, b = (
        polyval(x - 8, [-1.073, -0.628, 0.137, -0.07]),
        polyval(x - 8, [13.67, 4.257, -0.42, 0.374]),
    )
    ranges = [x < 1.1, x < 3.3, x < 8]
    return np.asarray(np.select(ranges, [infrared, optical, ultraviolet], a * R_V + b))


def correction(wavelength: ArrayLike, ebv: Array | float) -> Array:
    """What a flux at these observed Å is multiplied by."""
    return np.asarray(10 ** (0.4 * ebv * extinction(wavelength)))


def corrected_spectra(members: Sequence[Member], job: Job) -> Sequence[Member]:
    """The spectra of the job's galaxies, each corrected by its `ebv_mw`."""
    if not (ebv := np.array([known.ebv_mw for known in job.known])).any():
        return members
    corrected = []
    for member in members:
        spectra = member.spectra
        factor = correction(spectra.wavelength, ebv[:, None])
        spectra = spectra._replace(flux=factor * spectra.flux, error=factor * spectra.error)
        corrected.append(member._replace(spectra=spectra))
    return corrected


def corrected_job(galaxies: Galaxies, job: Job) -> Job:
    """The job with the user's Balmer fluxes corrected too, which needs the lines' redshifts."""
    every, main = list(job.known), galaxies[0]
    for at, z in zip(main.index.tolist(), main.z.tolist(), strict=True):
        if not (known := every[at]).ebv_mw:
            continue
        if job.z[at] == 0 or any(RESAMPLES in lines.origin for lines in galaxies):
            raise LyakitError(
                "ebv_mw needs the observed wavelengths, which a stack or a spectrum in its rest "
                "frame (z = 0) has lost. Give it when stacking, or with the observed spectrum."
            )
        fluxes = {
            name: flux * float(correction(rest * (1 + z), known.ebv_mw))
            for line, rest in BALMER_LINES.items()
            for name in (line, f"{line}_error")
            if (flux := getattr(known.balmer, name))
        }
        every[at] = replace(known, balmer=known.balmer.model_copy(update=fluxes))
    return replace(job, known=every)
