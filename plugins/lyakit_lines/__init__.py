"""The estimator `lines`: the systemic redshift from a spectrum's lines other than Lyα."""

import numpy as np
import scipy
import xarray as xr

import lyakit

LEVELS = (np.arange(1000) + 0.5) / 1000
RIVAL = 0.01
"""A redshift with this probability is reported."""


class Lines(lyakit.RedshiftEstimator):
    """The redshift from the nebular and the interstellar lines of the whole spectrum."""

    name = "lines"
    takes_whole_spectrum = True

    def estimate(self, spectra: xr.Dataset) -> xr.DataArray:
        found = lyakit.search_lines(spectra)
        low, high = spectra.attrs["z_range"]
        _check(found, low, high, float(spectra["wavelength"][0]))
        best, each = found.modes[0], zip(found.modes, found.weights.tolist(), strict=True)
        rivals, warnings = [(mode, weight) for mode, weight in each if weight > RIVAL], {}
        if rivals[1:]:
            listed = "; ".join(f"{w:.0%} at z = {m.z:.4f} ({m.named})" for m, w in rivals)
            warnings["multimodal"] = f"There are separate solutions: {listed}."
        if best.lone_line:
            warnings["single_line"] = "The redshift rests on one line, which may be another."
        notes = [f"z_sys is from these lines, with their signal-to-noise: {best.named_tracers}."]
        if spectra["fwhm"].isnull().any():
            notes.insert(0, "Where the resolution is not known, it is taken as about two pixels.")
        modes = [{"weight": w, "z": m.z, "error": m.error, "lines": m.listed()} for m, w in rivals]
        attrs = {"warnings": warnings, "notes": notes, "lines": best.listed(), "modes": modes}
        return xr.DataArray(_quantiles(found), dims="sample", attrs=attrs)


def _check(found: lyakit.Redshifts, low: float, high: float, bluest: float) -> None:
    """Refuse a redshift that the lines do not settle, or that lies outside `low` to `high`."""
    best, other = found.modes[0], found.elsewhere
    if other and found.p_within < RIVAL:
        raise lyakit.NoLineError(
            f"The spectrum is not that of z = {low:.4g} to {high:.4g}, but of z = {other.z:.4f} "
            f"({other.named}). Check the guess, or leave it out."
        )
    if not best.traced:
        at_rest = " For a rest-frame spectrum, give --z 0." * (bluest < lyakit.LYA and high > 1)
        raise lyakit.NoLineError(
            f"Between z = {max(low, 0):.4g} and {high:.4g}, no line other than Lyα stands out from "
            "the errors. If Lyα shows, use the method best; if its break does, fit the geometry "
            f"damped.{at_rest}"
        )
    line = best.lone_line
    if line and line.tracer and low < (as_lya := line.wavelength / lyakit.LYA - 1) < high:
        raise lyakit.NoLineError(
            f"The only sure line, at {line.wavelength:.1f} Å, may be Lyα at z = {as_lya:.3f} "
            f"or {line.name} at z = {best.z:.3f}. Choose with --z."
        )
    if not best.is_explained:
        snr, wavelength = best.unexplained
        raise lyakit.NoLineError(
            f"The best redshift, {best.z:.4f}, leaves a feature of {snr:.0f}σ at {wavelength:.1f} "
            "Å unexplained, which is stronger than its own lines. If it is not this galaxy's, "
            "--mask it."
        )


def _quantiles(found: lyakit.Redshifts) -> lyakit.Array:
    """Evenly spaced ones, of a Gaussian for each mode."""
    draws = np.concatenate([m.z + m.error * scipy.special.ndtri(LEVELS) for m in found.modes])
    each = np.repeat(found.weights, LEVELS.size)
    return np.asarray(np.quantile(draws, LEVELS, weights=each, method="inverted_cdf"))


@lyakit.hookimpl
def lyakit_estimators() -> list[type[lyakit.RedshiftEstimator]]:
    return [Lines]
