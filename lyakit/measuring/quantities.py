"""The quantities that `measure` reports, with their units and meanings."""

from typing import Any

from lyakit.results.symbols import limited

_SKEWED = {
    "flux": ("{flux}", "flux"),
    "v0": ("km/s", "location"),
    "sigma": ("km/s", "dispersion, less the instrument's"),
    "gamma": ("", "skewness parameter"),
    "peak": ("km/s", "peak"),
    "fwhm": ("km/s", "width, as observed"),
}
QUANTITIES = {
    "flux": ("{flux}", "line flux"),
    "flux_limit": ("{flux}", "line flux"),
    "luminosity": ("erg/s", "line luminosity (Planck 2018)"),
    "luminosity_limit": ("erg/s", "line luminosity"),
    "ew": ("Angstrom", "rest-frame equivalent width"),
    "ew_limit": ("Angstrom", "rest-frame equivalent width"),
    "ew_lower_limit": ("Angstrom", "rest-frame equivalent width"),
    "continuum": ("{density}", "continuum flux density"),
    "sharpness": ("", "the preset's FWHM over the source's own"),
    "v_red": ("km/s", "red, or only, peak"),
    "v_blue": ("km/s", "blue peak"),
    "separation": ("km/s", "between the peaks"),
    "v_valley": ("km/s", "lowest point between the peaks"),
    "valley_depth": ("", "flux there over the red peak's"),
    "fwhm_red": ("km/s", "red peak's width, as observed"),
    "fwhm_corrected": ("km/s", "the same, less the instrument's"),
    "asymmetry": ("", "red peak's flux, red side over blue side"),
    "blue_to_red": ("", "flux ratio about the valley, or zero velocity"),
    "f_cen": ("", "flux within 100 km/s over that within 1000"),
    "f_esc": ("", "Lyα escape fraction, from the Balmer line"),
    "f_esc_limit": ("", "Lyα escape fraction"),
    "f_lyc": ("", "Lyman-continuum escape, from the separation"),
    **{
        f"skew_{name}{end}": (unit, f"{which}skewed Gaussian's {text}")
        for end, which in (("", ""), ("_blue", "blue "))
        for name, (unit, text) in _SKEWED.items()
    },
}
"""The unit and meaning of each, in the table's order. Braces stand for the spectrum's units."""
PRINCIPAL = ("flux", "luminosity", "ew", "v_red", "separation", "fwhm_corrected", "f_esc", "f_lyc")
"""The quantities for which a batch's LaTeX table and figure have room."""
OFFSETS = "v_red", "v_blue", "v_valley", "skew_v0", "skew_peak"
"""How the names of the velocities from systemic begin."""


def label_of(name: str, flux_unit: str, density_unit: str) -> dict[str, Any]:
    """A quantity's `units` and `long_name`, where the flux and its density have these units."""
    unit, meaning = QUANTITIES[name]
    return {"units": unit.format(flux=flux_unit, density=density_unit), "long_name": meaning}


def attrs_of(name: str, flux_unit: str, density_unit: str) -> dict[str, Any]:
    """Its label, and how the tables of `measure` show it."""
    attrs = label_of(name, flux_unit, density_unit)
    if limited(name) not in PRINCIPAL:
        attrs["secondary"] = 1
    if name == f"{limited(name)}_limit":
        attrs["confidence"] = "3σ"
    return attrs
