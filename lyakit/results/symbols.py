"""How papers write each quantity and unit, in mathematics that LaTeX and Matplotlib both read."""

import re

_OF_A_SKEWED_GAUSSIAN = {
    "flux": "F",
    "v0": "v_0",
    "sigma": r"\sigma",
    "gamma": r"\gamma",
    "peak": r"v_\mathrm{peak}",
    "fwhm": r"\mathrm{FWHM}",
}
SYMBOLS = {
    "z": "z",
    "z_sys": r"z_\mathrm{sys}",
    "flux": r"F_{\mathrm{Ly}\alpha}",
    "luminosity": r"L_{\mathrm{Ly}\alpha}",
    "ew": r"\mathrm{EW}_0",
    "continuum": r"f_\mathrm{cont}",
    "v_abs": r"v_\mathrm{abs}",
    "v_red": r"v_\mathrm{red}",
    "v_blue": r"v_\mathrm{blue}",
    "separation": r"v_\mathrm{sep}",
    "v_valley": r"v_\mathrm{valley}",
    "valley_depth": r"f_\mathrm{valley}/f_\mathrm{red}",
    "fwhm_red": r"\mathrm{FWHM}_\mathrm{obs}",
    "fwhm_corrected": r"\mathrm{FWHM}",
    "asymmetry": "A_f",
    "blue_to_red": r"F_\mathrm{blue}/F_\mathrm{red}",
    "f_cen": r"f_\mathrm{cen}",
    "f_esc": r"f_\mathrm{esc}^{\mathrm{Ly}\alpha}",
    "f_lyc": r"f_\mathrm{esc}^\mathrm{LyC}",
    "f_esc_gas": r"f_\mathrm{esc}^\mathrm{gas}",
    "f_igm": r"T_\mathrm{IGM}",
    "v_exp": r"v_\mathrm{exp}",
    "log_nh": r"\log(N_\mathrm{HI}/\mathrm{cm}^{-2})",
    "tau_a": r"\tau_a",
    "ew_in": r"\mathrm{EW}_\mathrm{in}",
    "sigma_in": r"\sigma_\mathrm{in}",
    "w_in": r"W_\mathrm{in}",
    "doppler_b": "b",
    "f_cov": r"f_\mathrm{cov}",
    "sigma_clumps": r"\sigma_\mathrm{cl}",
    "alpha": r"\alpha",
    "f_uncovered": r"f_\mathrm{open}",
    "broad_share": r"f_\mathrm{broad}",
    "sigma_broad": r"\sigma_\mathrm{broad}",
    "sigma_blur": r"\sigma_\mathrm{blur}",
    "sky_share_2": r"f_\mathrm{sky,2}",
    "ew_line": r"\mathrm{EW}_\mathrm{line}",
    "v_line": r"v_\mathrm{line}",
    "sigma_line": r"\sigma_\mathrm{line}",
    "mw_log_nh": r"\log(N_\mathrm{HI}^\mathrm{MW}/\mathrm{cm}^{-2})",
    "igm_neutral": r"x_\mathrm{HI}",
    "f_two_photon": r"f_{2\gamma}",
    "beta": r"\beta",
    "m_uv": r"M_\mathrm{UV}",
    **{
        f"skew_{name}{end}": rf"{symbol}^\mathrm{{{which}}}"
        for end, which in (("", "skew"), ("_blue", "skew,blue"))
        for name, symbol in _OF_A_SKEWED_GAUSSIAN.items()
    },
}
UNITS = {
    "km/s": "km s$^{-1}$",
    "erg/s": "erg s$^{-1}$",
    "erg/s/cm2": "erg s$^{-1}$ cm$^{-2}$",
    "erg/s/cm2/Angstrom": "erg s$^{-1}$ cm$^{-2}$ Å$^{-1}$",
    "erg/s/Angstrom": "erg s$^{-1}$ Å$^{-1}$",
    "Angstrom": "Å",
    "Angstrom2": "Å$^2$",
}


def limited(name: str) -> str:
    """The quantity that `name` is a limit on, or else `name`."""
    return re.sub(r"(_lower)?_limit$", "", name)


def symbol(name: str) -> str | None:
    """Between dollar signs; None for a name that has none, such as a plugin's."""
    if (name := limited(name)) in SYMBOLS:
        return f"${SYMBOLS[name]}$"
    if number := re.fullmatch(r"flux_scale_(\d+)", name):
        return rf"$\mathrm{{scale}}_{{{number[1]}}}$"
    first = name.removesuffix("_2")  # A mixture's second gas.
    return f"$({SYMBOLS[first]})_2$" if first in SYMBOLS else None
