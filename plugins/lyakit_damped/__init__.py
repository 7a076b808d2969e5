"""A continuum behind a damped absorber: for a break, or a trough, with or without emission."""

import os
from copy import copy
from dataclasses import replace
from typing import Any, Literal

import numpy as np

import lyakit
from lyakit import KMS_PER_ANGSTROM, LYA, Array, Fixed, Parameter, Values
from lyakit_damped.absorber import transmission
from lyakit_damped.continuum import Continuum, two_photon
from lyakit_damped.milky_way import MilkyWay
from lyakit_damped.priors import COLUMNS, NEBULAR, OF_A_LINE, PARTLY_COVERED

LOG_NH = Parameter("log_nh", 18, 23.5, description="the absorber's column, log cm⁻²")
PARAMETERS = (
    replace(LOG_NH, prior=lyakit.Uniform(19, 23.5), of_galaxies=COLUMNS),
    Parameter("beta", -6, 6, description="slope of the UV continuum", prior=lyakit.Uniform(-4, 2)),
    Parameter("f_cov", 0, 1, description="share of the continuum that it covers", prior=Fixed(1)),
    Parameter("f_two_photon", -0.3, 1, description="two-photon share at 1500 Å", prior=Fixed(0)),
    Parameter("ew_line", 0, 3000, True, "Angstrom", "the line's EW before the IGM", Fixed(0)),
    Parameter("v_line", -1500, 2000, False, "km/s", "its centre, from systemic", Fixed(250)),
    Parameter("sigma_line", 20, 1000, True, "km/s", "its standard deviation", Fixed(120)),
)
"""With the values that a mock has, unless it is given others."""


EMISSION = (1483.3, 1486.5, 1548.2, 1550.8, 1640.4, 1660.8, 1666.2, 1906.7, 1908.7)
"""N IV], C IV, He II, O III] and C III]."""
ABSORPTION = (
    *(1175.7, 1190.4, 1193.3, 1200.0, 1206.5, 1238.8, 1242.8),
    *(1260.4, 1302.2, 1304.4, 1334.5, 1393.8, 1402.8),
)
"""C III, Si II, N I, Si III, N V, O I, C II and Si IV."""
WINDOW = lyakit.Window((1130, 1470), (1060, 2000), EMISSION, ABSORPTION)
"""It starts to the red of Lyβ, which the model lacks. A coarse spectrum needs a long continuum
to show how much the damping wing has taken from it."""
OFFSETS = 2 * np.sinh(0.035 * np.arange(-166, 223))
"""From the Lyman limit to the Balmer break. Every second one is enough for a coarse spectrum."""
LYMAN_LIMIT, UV = 911.75, 1500.0
LINE_REACH = 7000.0
"""km/s, beyond which no line has any flux."""
ABSORBER = (
    "z_sys is the redshift of the trough. An outflow moves that to the blue of systemic, often by "
    "hundreds of km/s, which its error leaves out. Give the redshift if you know it."
)
EMITTER = (
    "z_sys rests on a Gaussian line and on the prior for its offset, which have not been tested on "
    "real galaxies. The default geometry gives a calibrated redshift from a resolved line."
)


class Damped(lyakit.Geometry):
    """A power law behind a damped absorber, for a break or a trough that needs no emission line.

    The flux is C(λ) [1 - f_cov + f_cov exp(-N σ(λ))] plus a Gaussian line, where C is
    (λ / 1215.67 Å)^beta with a share `f_two_photon` of the ionised gas's own continuum. The line is
    the light that has escaped, so the absorber does not dim it.

    Args:
        continuum: your own C, as flux per unit wavelength on rest vacuum Å: a text file, a
            DataArray on `wavelength` or a pair of arrays. `beta` then tilts it, if it is freed.
        line: whether a fit allows for an emission line. With "auto" it does, but mocks have none.
    """

    name = "damped"
    offsets = OFFSETS
    needs_line = False
    default_for_breaks = True
    like_a_wing: tuple[str, ...] = ("log_nh", "beta")
    line_parameters = tuple(OF_A_LINE)

    def __init__(self, continuum: Any = None, line: bool | Literal["auto"] = "auto") -> None:
        if line not in (True, False, "auto"):
            raise lyakit.LyakitError(f"line is true, false or auto, not {line!r}.")
        self.line, self.parameters, self.window = line, PARAMETERS, WINDOW
        self.continuum = os.fspath(continuum) if isinstance(continuum, os.PathLike) else continuum
        self._continuum = None if continuum is None else Continuum.read(continuum)
        self._tabulate(OFFSETS)
        if given := self._continuum:
            spans = (np.clip(WINDOW.span_for(r), *given.wavelength[[0, -1]]) for r in (True, False))
            span, coarse_span = (tuple(ends.tolist()) for ends in spans)
            self.window = replace(WINDOW, span=span, coarse_span=coarse_span)
            self._set_priors({"beta": (Fixed(0), None)})
        if line is True:
            self._set_priors(OF_A_LINE)

    def adapted_to(self, contents: lyakit.Contents) -> "Damped":
        adapted = copy(self)
        if self.line == "auto":
            adapted._set_priors(OF_A_LINE)
        if contents.is_resolved:  # Only then does the floor of the trough show.
            adapted._set_priors({"f_cov": (PARTLY_COVERED, None)})
        else:
            adapted._tabulate(OFFSETS[::2])
            adapted.like_a_wing = (*self.like_a_wing, "f_two_photon", "sharpness")
        if self.continuum is None:
            adapted._set_priors({"f_two_photon": (NEBULAR, None)})
        caveat = EMITTER if contents.has_line else ABSORBER
        adapted.redshift_caveat = caveat if contents.is_resolved else ""
        adapted.foreground = (MilkyWay(),) * contents.has_milky_way
        return adapted

    def evaluate(self, values: Values) -> Array:
        beta, f_cov, nebular = (
            values[name].astype(np.float32)[:, None] for name in ("beta", "f_cov", "f_two_photon")
        )
        flux = np.exp(beta * self._log_wavelength) * self._shape
        if nebular.any():
            flux += nebular * ((UV / LYA) ** beta * self._two_photon - flux)
        flux *= f_cov * transmission(values["log_nh"], self._section) + (1 - f_cov)
        return np.asarray(flux + self.evaluate_line(values) if values["ew_line"].any() else flux)

    def evaluate_line(self, values: Values) -> Array:
        ew, centre, sigma = (values[name].astype(np.float32)[:, None] for name in OF_A_LINE)
        # This is within 0.02% of the Gaussian's integral, and ten times quicker (Page 1977).
        t = np.clip((self._near_edges - centre) / sigma, -7, 7)
        below = np.tanh(t * (0.7978846 + 0.0356774 * t * t))
        flux = np.zeros((len(ew), self.offsets.size), np.float32)
        flux[:, self._near] = (
            np.diff(below) * ew * (KMS_PER_ANGSTROM / 2 / np.diff(self._near_edges))
        )
        return flux

    def _tabulate(self, offsets: Array) -> None:
        self.offsets, wavelength, edges = offsets, LYA + offsets, lyakit.bin_edges(offsets)
        self._log_wavelength = np.log(wavelength / LYA).astype(np.float32)
        self._section = np.where(wavelength < LYMAN_LIMIT, 1e-17, lyakit.cross_section(wavelength))
        self._two_photon = (two_photon(wavelength) / two_photon(np.array(UV))).astype(np.float32)
        shape = self._continuum.averaged(LYA + edges) if self._continuum else np.ones(offsets.size)
        self._shape = shape.astype(np.float32)
        first, last = np.flatnonzero(abs(offsets * KMS_PER_ANGSTROM) < LINE_REACH)[[0, -1]]
        self._near = slice(first, last + 1)
        self._near_edges = (KMS_PER_ANGSTROM * edges[first : last + 2]).astype(np.float32)

    def _set_priors(self, priors: dict[str, Any]) -> None:
        """By name, the flat prior and any of real galaxies."""
        self.parameters = tuple(
            replace(p, prior=priors[p.name][0], of_galaxies=priors[p.name][1])
            if p.name in priors
            else p
            for p in self.parameters
        )


@lyakit.hookimpl
def lyakit_geometries() -> list[type[lyakit.Geometry]]:
    return [Damped]


@lyakit.hookimpl
def lyakit_degraders() -> list[type[lyakit.Degrader]]:
    return [MilkyWay]
