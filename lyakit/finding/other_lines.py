"""The redshift that a galaxy's other lines give, for a method that is made for its Lyα."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lyakit._support.errors import NoLineError
from lyakit.finding.members import Member, masks_for
from lyakit.finding.modes import Mode, Redshifts, Search
from lyakit.finding.sharpness import with_sharpness
from lyakit.finding.whole import WholeSpectrum
from lyakit.finding.windows import SEARCH, LineWindows
from lyakit.remarks import flags_of
from lyakit.spectra.cleaning import MIN_PIXELS
from lyakit.spectra.masking import Ranges
from lyakit.spectra.pixels import velocity

MOST_DOUBT = 0.05
"""The probability of a rival redshift, above which the lines are not used."""
USUAL_OFFSETS, OVERRULES = (-300.0, 1000.0), 25.0
"""The km/s from systemic between which a resolved Lyα peaks; and the ln Z that lines need if they
put the galaxy anywhere else."""
GLARING = 20.0
"""A feature of this signal-to-noise must be explained, even where Lyα agrees with the lines."""


def other_lines_of(
    members: Sequence[Member], line: LineWindows, mask: Ranges, airglow: bool | None
) -> Mode | None:
    """From all the spectra of one galaxy, whose Lyα is this `line`; None if they show none."""
    if "broad_line" in flags_of(line.remarks[0]):  # Its wings would pass for other lines.
        return None
    spectra = []
    for member, ranges in zip(members, masks_for(members, mask), strict=True):
        with suppress(NoLineError):  # It has next to no pixels.
            spectra.append(WholeSpectrum(member, float(line.z[0]), ranges, airglow).everything)
    # A line that is not resolved may be a bump, and then says little of the redshift.
    is_sure = bool(line.is_resolved[0])
    if is_sure:  # Its shape must not pull on the other lines.
        peak = line.at(line.peak)[0]
        spectra = [x.without(abs(velocity(x.wavelength, peak)) < SEARCH) for x in spectra]
        spectra = [whole for whole in spectra if whole.good.sum() >= MIN_PIXELS]
    if not spectra:
        return None
    with suppress(NoLineError):
        found = Search(spectra).redshifts(line.z_range[0], everywhere=False if is_sure else None)
        offset = velocity(1 + line.z[0], 1 + found.modes[0].z)
        is_usual = is_sure and bool(USUAL_OFFSETS[0] < offset < USUAL_OFFSETS[1])
        is_usual &= found.modes[0].unexplained[0] < GLARING
        evidence = sum(tracer.log_evidence for tracer in found.modes[0].traced)
        if is_usual or evidence > OVERRULES:
            return with_sharpness(trusted(found, is_usual), spectra)
    return None


def by_other_lines(
    member: Member, z: float, mask: Ranges, airglow: bool | None
) -> LineWindows | None:
    """A whole spectrum that shows no Lyα, if its `other_lines` settle it. `z` may be NaN."""
    with suppress(NoLineError):
        whole = WholeSpectrum(member, z, mask, airglow).everything
        mode = trusted(Search([whole]).redshifts(whole.z_range[0]), is_expected=False)
        if mode and not (np.isnan(z) and mode.lone_line):
            return replace(whole, other_lines=np.array([mode]))
    return None


def trusted(found: Redshifts, is_expected: bool) -> Mode | None:
    """The redshift that lines other than Lyα settle, if they do. Unless it `is_expected`, it must
    also explain the spectrum, and explain it best."""
    best, *others = found.modes
    doubt = found.weights[1:] @ [bool(mode.traced) for mode in others]
    explains = best.is_explained and found.p_within > 1 - MOST_DOUBT
    return best if best.traced and doubt < MOST_DOUBT and (is_expected or explains) else None
