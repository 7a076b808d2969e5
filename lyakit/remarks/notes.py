"""The text of each note, by its code: a template for its values, or a function of them."""

from collections.abc import Callable, Sequence
from math import hypot


def _noise(scale: float, sky: float, correlation: float, measured: bool, estimated: bool) -> str:
    errors = "the estimated errors" if estimated else "the stated errors"
    findings = [f"is {scale:.{2 if scale > 0.1 else 4}f} times {errors}"] if scale != 1 else []
    if correlation:
        findings.append(f"has a correlation of {correlation:.2f} between neighbouring pixels")
    if sky:
        findings.append(f"is about {hypot(scale, sky):.1f} times {errors} on sky lines")
    if findings:
        return f"The noise {', and '.join(findings)}; that is allowed for."
    if measured:
        return f"The noise agrees with {errors}."
    return f"The noise could not be measured, so {errors} are taken as they are."


def _spikes(wavelengths: Sequence[float]) -> str:
    listed = ", ".join(f"{wavelength:.2f}" for wavelength in wavelengths[:5])
    return f"Masked spikes at {listed} Å{' and more' if len(wavelengths) > 5 else ''}."


def _window(low: float, high: float, on_lines: int, on_others: int) -> str:
    parts = [f"Fitted {low:.0f} to {high:.0f} Å in the rest frame"]
    parts += [f"less {on_lines} pixels on strong UV lines"] if on_lines else []
    parts += [f"less {on_others} on other narrow features"] if on_others else []
    return f"{', '.join(parts)}."


def _ranges(low: float, high: float, red_side: bool, fitted: bool, chosen: bool) -> str:
    sides = "its red side, past the IGM" if red_side else "both its sides"
    sides = "a fit to the trough, from 1225 to 1255 Å" if fitted else sides
    return (
        f"The line runs from {low:.1f} to {high:.1f} Å in the rest frame; the continuum is from "
        f"{'your continuum_range' if chosen else sides}."
    )


def _balmer(
    line: str, ebv: float | None, guess: Sequence[float] | None, dusty: bool, measured: bool
) -> str:
    source = "the Balmer decrement" if ebv is None else f"E(B-V) = {ebv:g}"
    source = "a guess of E(B-V) = {} ± {}; give --ebv".format(*guess) if guess else source
    whose = "the spectrum's own" if measured else "your"
    dust = "corrected for dust" if dusty else "with no dust,"
    return f"f_esc is from {whose} {line} flux, {dust} by {source}."


def _photometry(m_uv: float, beta: float, guessed: float | None) -> str:
    slope = f"a guess of β = {beta:g} ± {guessed}; give --beta" if guessed else f"β = {beta:g}"
    return f"ew refers to the continuum from photometry, with M_UV = {m_uv:g} and {slope}."


def _calibration(correction: float, scatter: float, galaxies: int, igm: bool) -> str:
    return (
        f"z_sys includes a correction of {correction:+.2f} Å and a scatter of {scatter:.2f} Å "
        f"(rest frame), measured on {galaxies} galaxies{' placed behind the IGM' if igm else ''}."
    )


def _other_lines(z: float, error: float, lines: str, alone: bool) -> str:
    source = "is from" if alone else "joins Lyα with"
    return f"z_sys {source} these lines, which give {z:.5f} ± {error:.5f}: {lines}."


NOTES: dict[str, str | Callable[..., str]] = {
    # The spectrum and its line.
    "masked.range": "Masked {low:g} to {high:g} Å.",
    "masked.airglow": "Masked {line}.",
    "masked.spikes": _spikes,
    "ebv_mw": "The spectra and any Balmer fluxes are corrected for the Milky Way's dust, with "
    "E(B-V) = {ebv:g} (Cardelli et al. 1989, R_V = 3.1).",
    "noise": _noise,
    "blind.line": "With no redshift given, took the one clear line, at z = {z:.4f}.",
    "blind.break": "With no redshift given, took that of the {by}, near z = {z:.2f}.",
    "window": _window,
    "slope.unknown": "With no flux unit, a fitted slope is the UV slope only if the flux is per Å.",
    "slope.per_angstrom": "The flux is per unit wavelength: per Hz, it would be bluer than any "
    "galaxy.",
    # Several spectra of one galaxy.
    "spectra.fitted": lambda chi2: (
        f"Fitted {len(chi2)} spectra together, with a reduced χ² of "
        f"{', '.join(f'{value:.2f}' for value in chi2)}."
    ),
    "spectra.main": "Spectrum {number} shows the line best, so the observed quantities come "
    "from it.",
    "spectra.combined": "Spectrum {number} shares its unit and agrees with it, so it adds to the "
    "flux, the continuum and the peak.",
    "spectra.discordant": "Spectrum {number} differs from it in the flux or the continuum by "
    "{sigmas:.1f}σ, so the two are not averaged.",
    "spectra.ew": "ew is from spectrum {number}, which shows the continuum.",
    "bootstrap": "Each interval is that of {count} of the stack's bootstrap resamples, where that "
    "is the wider.",
    # What is measured.
    "ranges": _ranges,
    "over_break": "The line is blurred into the break, so its flux is what rises above a model of "
    "that, and its error allows for the damping wing. The continuum is a power law.",
    "trough": "The line lies in an absorption trough, and its flux is what rises from the floor.",
    "absorber": "Lyα is in absorption, so ew is negative: it is that of the whole trough, with any "
    "emission in it. The flux and the limits are of the emission alone.",
    "photometry": _photometry,
    "photometry.stack": "ew refers to a continuum of 1, since photometry normalised this stack.",
    "photometry.no_unit": "m_uv cannot be used: an equivalent width from photometry needs a "
    "physical flux unit (--flux-unit).",
    "photometry.no_z": "m_uv cannot be used: a redshift under {z} gives no distance.",
    "cgs": "By its size, the flux is taken to be in erg / (s cm2 Angstrom).",
    "luminosity.no_unit": "A luminosity needs a physical flux unit (--flux-unit).",
    "luminosity.near": "There is no luminosity: a redshift under {z} gives no distance.",
    "f_esc.relation": "f_esc follows from the equivalent width, with the scatter of {source}, "
    "{scatter:.2f} dex. A Balmer line (--halpha-flux, --hbeta-flux) is better.",
    "f_esc.balmer": _balmer,
    "f_lyc": "f_lyc follows from the separation (Izotov et al. 2018) with a scatter of {scatter} "
    "dex, from {low:.0f} to {high:.0f} km/s; beyond, it is a limit.",
    "f_lyc.distant": "That relation is for nearby galaxies: the IGM can move the blue peak.",
    # The systemic redshift.
    "z_sys.supplied": "z_sys is the redshift that you supplied.",
    "z_sys.lines": _other_lines,
    "z_sys.model": "z_sys is the model's z: no calibration on real galaxies applies.",
    "z_sys.calibrated": _calibration,
    "z_sys.unknown": "With no systemic redshift, the line has no offset. Its peak gives the rest "
    "frame.",
    "z_sys.rounded": "z = {z:g} may be rounded, so the velocities include an error of {error:.0f} "
    "km/s. Give more digits, or its own error (--z-error, or the column z_error), which is 0 if it "
    "is exact.",
}
ROUTINE = (
    *("masked.range", "masked.airglow", "noise", "window", "slope.per_angstrom", "ranges"),
    *("spectra.fitted", "spectra.main", "spectra.combined", "spectra.ew", "bootstrap"),
    *("luminosity.no_unit", "luminosity.near", "f_esc.relation", "f_lyc"),
    *("z_sys.supplied", "z_sys.model", "z_sys.calibrated"),
)
"""The notes that say how a number was made, and assume nothing that a user could put right. They
are printed only on request."""
