"""How much sharper than a filled slit a galaxy's other lines are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.evidence import Evidence
from lyakit.finding.line_list import BROAD, line_list
from lyakit.finding.modes import Mode
from lyakit.finding.windows import LineWindows
from lyakit.model.parameters import SHARPNESS
from lyakit.model.priors import Gaussian, Prior

TRIED = np.linspace(0.7, 2.5, 13)
SHIFTS = np.linspace(-0.2, 0.2, 5)
"""The trial offsets of the lines, in units of their FWHM."""
LEAST_SNR, LEAST_BLUR = 8.0, 600.0
"""A line needs this signal-to-noise. Where the instrument's FWHM is under so many km/s, the gas's
own motion sets much of its width."""
SCATTER = 0.12
"""The share by which the sharpness at Lyα differs from that at the lines, whose light is spread
otherwise across the slit."""
USUAL = SHARPNESS.default_prior


def with_sharpness(mode: Mode | None, spectra: Sequence[LineWindows]) -> Mode | None:
    """The `mode` with the sharpness that its strongest narrow line shows, if it has one."""
    presets = {whole.number: whole for whole in spectra if whole.has_filled_slit}
    lines = line_list()
    narrow = set(lines.names[lines.fwhm <= BROAD]) - set(lines.names[lines.fwhm > BROAD])
    for line in mode.tracing if mode and presets else ():
        is_unresolved = SPEED_OF_LIGHT * line.fwhm / line.wavelength > LEAST_BLUR
        is_clear = line.name in narrow and line.flux > 0 and line.snr > LEAST_SNR
        if mode and is_unresolved and is_clear and line.spectrum in presets:
            whole = presets[line.spectrum]
            trial = Evidence(whole).at(mode.z)
            shifts = SHIFTS * line.fwhm / line.wavelength
            groups = np.isin(np.arange(lines.ew.size), lines.group[lines.names == line.name])
            others = trial.models(0, trial.fit(np.zeros(1)).fluxes[0])[~groups].sum(axis=0)
            gains = [trial.sharper(by).fit(shifts, groups, others).gain for by in TRIED]
            weights = softmax(gains).sum(axis=1)
            mean = float(weights @ TRIED)
            error = np.sqrt(weights @ (TRIED - mean) ** 2 + (SCATTER * mean) ** 2)
            return replace(mode, sharpness=(mean, float(error)))
    return mode


def sharpness_prior(mode: Mode | None) -> Prior:
    """The prior on the sharpness of distant galaxies, times what this one's lines say of it."""
    if not (mode and mode.sharpness):
        return USUAL
    assert isinstance(USUAL, Gaussian)
    means, errors = np.array([mode.sharpness, (USUAL.mean, USUAL.sigma)]).T
    mean, precision = np.average(means, weights=errors**-2, returned=True)
    return replace(USUAL, mean=float(mean), sigma=float(precision**-0.5))
