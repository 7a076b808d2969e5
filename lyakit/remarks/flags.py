"""The explanation of each flag, by its code: a template for its values, or a function of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

YOURS = "You supplied z = {given:.6f}, but "
CHECK_Z = " z_sys is still yours. Check it, and read the gas parameters with care."
CHECK_UNIT = " Are the spectrum and the Balmer flux in one unit (--flux-unit)?"
NOT_CREDIBLE = "An escape fraction of {f_esc:.2g} is not credible"


def _assumed_line(fwhm: float | None, offset: float | None) -> str:
    if fwhm is None:
        return "over your line_range"
    place = "at v_red" if offset is None else f"at +{offset:.0f} km/s"
    return f"for a line {place} with an intrinsic FWHM of {fwhm:.0f} km/s"


def _edges(edges: Mapping[str, float]) -> str:
    listed = ", ".join(f"{name} at {value:g}" for name, value in edges.items())
    return f"The posterior presses against its prior: {listed}. Read it as a limit."


def _modes(modes: Sequence[Mapping[str, Any]], names: Sequence[str]) -> str:
    def medians(mode: Mapping[str, Any]) -> str:
        return ", ".join(f"{n} = {mode['median'][n]:.{6 if n == 'z' else 3}g}" for n in names)

    listed = "; ".join(f"{mode['weight']:.0%} at {medians(mode)}" for mode in modes)
    return f"There are separate solutions: {listed}."


def _unlike(max_z: float | None, resolution: float | None, features: Sequence[str]) -> str:
    reasons = [] if max_z is None else [f"they lie at z < {max_z:.2f}"]
    reasons += [] if resolution is None else [f"they have R = {resolution:g}"]
    reasons += [f"its {feature} lies beyond theirs" for feature in features]
    return f"z_sys is calibrated on galaxies unlike this one: {'; '.join(reasons)}."


def _other_fit(degraders: Sequence[str], other_igm: bool, misfit: float | None) -> str:
    changes = [f"the degrader {name}" for name in degraders]
    changes += ["this model of the IGM"] if other_igm else []
    changes += [] if misfit is None else [f"a misfit of {misfit:g}"]
    return f"z_sys is calibrated on fits without {' or '.join(changes)}, so its error is a guess."


def _odds(p_lya: float) -> str:
    return f"p_lya is {f'{p_lya:.2g}' if p_lya > 1e-6 else 'under 1e-06'}"


def _other_line(
    wavelength: float, p_lya: float, rival: str, z: float, companions: Sequence[str]
) -> str:
    other = f"{rival} at z = {z:.4f}" if rival else "a feature of a nearer object"
    reason = f"with {', '.join(companions)}" if companions else "by its shape and its continuum"
    return f"The line at {wavelength:.1f} Å seems not Lyα but {other}, {reason}: {_odds(p_lya)}."


def _other_break(p_lya: float, z: float, lines: str) -> str:
    other = (
        f"a galaxy at z = {z:.3f}, with {lines}" if lines else f"a Balmer break near z = {z:.1f}"
    )
    return f"The spectrum seems to show no Lyα break, but {other}: {_odds(p_lya)}."


FLAGS: dict[str, str | Callable[..., str]] = {
    # The spectrum and its line.
    "noise_estimated": "The spectrum has no errors; they come from its scatter.",
    "doubtful_line.bump": "The line stands out from the bumps around it by only {prominence:.1f} "
    "times their size. It may be part of the continuum, or noise.",
    "single_pixel": "The line is in one pixel alone, as a cosmic ray would be.",
    "broad_line": "The line is {width:.0f} km/s wide, more like an active nucleus's than a "
    "galaxy's.",
    "gap_in_line": "Within {reach:.0f} km/s of the peak, {missing:.0%} of the spectrum is masked "
    "or missing. Part of the line may be too.",
    "not_lya.line": _other_line,
    "not_lya.break": _other_break,
    "stronger_line": "There is a far stronger line at z = {z:.4f}. Is the guess of z right?",
    "spectrum_unused.uncovered": "Left out {names}, which has too few good pixels near Lyα, "
    "and no other line that is used.",
    "spectrum_unused.dark": "Spectrum {spectrum} shows none of the model's light, so it adds "
    "little. Check that it is of the same galaxy.",
    "peaks_apart": "The peak of spectrum {number} lies {speed:.0f} km/s from that of the spectrum "
    "that is measured. Check that they are of one galaxy, and on one wavelength scale.",
    "rare_in_sample": lambda names: (
        f"Most of the stack's resamples have no {', '.join(names)}, so a few galaxies give that. "
        "The errors are from the resamples that do; with under five, there is no value."
    ),
    # What is measured.
    "cut_out": "The spectrum ends within the line's tail, which passes for continuum. So the flux "
    "may be too low, and the equivalent width is a lower limit. Give a longer spectrum.",
    "continuum_absorbed": "Too little lies to the red of the line, so the continuum is from its "
    "blue side, which the IGM has dimmed. The equivalent width may be too high.",
    "continuum_subtracted": "The continuum seems to have been subtracted, so there is no observed "
    "equivalent width. A fit's ew_in then rests on the absorption around the line alone.",
    "no_continuum": "No continuum is detected, so any equivalent width is a lower limit. If it was "
    "subtracted, say so with continuum=subtracted. Photometry can give it (--m-uv).",
    "continuum_mismatch": "The spectrum's own continuum is {ratio:.2g} ± {error:.2g} times that "
    "from the photometry, which ew refers to. Check the flux unit, and allow for slit losses and "
    "lensing. If the continuum was subtracted, say so with continuum=subtracted.",
    "no_continuum.dark": "The spectrum shows neither a continuum nor a line around Lyα at "
    "z = {z:g}, so the parameters mostly repeat their priors.",
    "not_detected": lambda **line: (
        f"No line is detected. The flux is forced, and the limits are 3σ, {_assumed_line(**line)}."
    ),
    "not_detected.break": "No line is detected. The limits lie 3σ above the flux, or above zero.",
    "doubtful_line.faint": lambda **line: (
        f"The line is too faint to show its width, so its flux is forced, {_assumed_line(**line)}."
    ),
    "doubtful_line.weak": "A peak is seen, but the whole line's flux is under 3σ.",
    "far_from_systemic": "The peak is far from z. Is z the systemic redshift?",
    "flux_filled_in": "Sky lines or bad pixels cover {filled:.0%} of the line, and that part "
    "follows from its shape.",
    "balmer_ratio": "Hα / Hβ is {ratio:.3g}, which no dust can make of {intrinsic}, so f_esc is "
    "unsound. Check both fluxes.",
    "f_esc_implausible": NOT_CREDIBLE + "." + CHECK_UNIT,
    "f_esc_implausible.low": NOT_CREDIBLE
    + ": this equivalent width suggests {usual:.2g}."
    + CHECK_UNIT,
    # The fit.
    "poor_fit.shape": "The model misses the spectrum's shape by {error:.0%} beyond the noise, so "
    "its parameters may not describe this object.",
    "poor_fit.samples": "Most of the samples miss the data, so they do not describe this object.",
    "gas_unconstrained": "At a resolution of {width:.0f} km/s the line is unresolved: the gas "
    "parameters mostly repeat their priors.",
    "igm_ignored.fitter": "{fitter} ignores the intergalactic medium, which at this redshift takes "
    "the line's blue side and biases z, v_exp and log_nh upwards.",
    "igm_ignored.stack": "In the rest frame the fit ignores this stack's IGM. Stack it again with "
    "--at-median-z.",
    "prior_edge": _edges,
    "multimodal": _modes,
    "unconverged.collapsed": "Most of the samples are one and the same point, so the errors mean "
    "nothing.",
    # The systemic redshift.
    "uncalibrated": "{geometry} with {method} has not been tested on real galaxies, so the error "
    "of z_sys leaves out the model's own.",
    "calibration_extrapolated.galaxy": _unlike,
    "calibration_extrapolated.fit": _other_fit,
    "z_tension.fit": YOURS + "the fit pulls to {other:.6f}." + CHECK_Z,
    "z_tension.free": YOURS + "the line alone gives {other:.6f}." + CHECK_Z,
    "z_tension.expected": YOURS
    + "hardly any galaxy with this spectrum lies beyond z = {low:.5f} to {high:.5f}."
    + CHECK_Z,
    "z_tension.lines": YOURS + "the other lines give {other:.6f}." + CHECK_Z,
    "z_tension.lya": "The other lines give z = {given:.6f}, but Lyα suggests {other:.6f}. "
    "Check them, or leave them out with --no-other-lines.",
    "z_tension.break": "The spectrum's break is near z = {other:.2f}, far from z = {given:g}. "
    "Check the redshift.",
}
