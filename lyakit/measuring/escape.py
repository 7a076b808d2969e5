"""The Lyα escape fraction to publish: from a Balmer line, or else from the equivalent width.

The line's shape says almost nothing of dust, so a model's own escape fraction follows its prior.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from scipy.special import ndtr, ndtri

from lyakit._support.arrays import Array, even_normals, even_shares
from lyakit._support.config import Config
from lyakit.remarks import Remark, Remarks, add_remark, remark
from lyakit.results.constraints import LOWER_LIMIT, MEASURED, PRIOR, UPPER_LIMIT
from lyakit.results.galaxies import Results
from lyakit.results.quantity import Quantity
from lyakit.results.summary import FROM_EW

LYA_PER_HALPHA, HALPHA_PER_HBETA = 8.7, 2.86
"""Case B recombination at 10⁴ K."""
K_HALPHA, K_HBETA = 2.53, 3.61
"""Magnitudes of extinction for each of E(B-V): Cardelli, Clayton & Mathis (1989), R_V = 3.1."""
BALMER_SCATTER = 0.1
"""The scatter in dex that apertures, the dust law and the intrinsic ratio add."""
USUAL_EBV = 0.14, 0.1
"""The mean and spread of Flury et al.'s (2022) galaxies, for when the reddening is not known."""
MOST_EBV = 3.0
PLAUSIBLE = 1e-4, 3.0
STRONG, MOST_BELOW_USUAL = 10.0, 30.0
"""With so many Å of equivalent width, a fraction this many times below the relation's is 5σ low."""
POSSIBLE_RATIO = 2.7, 57.0
"""The range of Hα / Hβ: from hot gas with no dust, to an E(B-V) of 3."""


class Relation(NamedTuple):
    """log10 f = `slope` log10(EW / 50 Å) + `level` ± `scatter`, for EW from `low` to `high` Å."""

    slope: float
    level: float
    scatter: float
    low: float
    high: float
    source: str


NEARBY = Relation(0.75, -0.77, 0.27, 1, 300, "69 nearby galaxies")
DISTANT = Relation(0.83, -0.77, 0.28, 5, 550, "130 galaxies at z = 4 to 7")
"""`python -m benchmarks.escape` fits the first to Flury et al. (2022), and the second, which
includes what the IGM takes, to Cassata et al. (2020) and Tang et al. (2024)."""


class Balmer(Config):
    """Observed fluxes in erg/s/cm², not corrected for dust, and the nebular E(B-V)."""

    is_measured: ClassVar[bool] = False
    """Whether they come from the galaxy's own spectrum, and not from the user."""
    halpha_flux: PositiveFloat | None = None
    halpha_flux_error: NonNegativeFloat = 0.0
    hbeta_flux: PositiveFloat | None = None
    hbeta_flux_error: NonNegativeFloat = 0.0
    ebv: NonNegativeFloat | None = None
    ebv_error: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        if (self.ebv or 0) > MOST_EBV:
            raise ValueError(f"ebv is E(B-V) in magnitudes, and at most {MOST_EBV:g}")
        return self

    @property
    def has_line(self) -> bool:
        return bool(self.halpha_flux or self.hbeta_flux)

    @property
    def impossible_ratio(self) -> float | None:
        """Hα over Hβ, if that lies 3σ beyond what recombination and dust can give."""
        if not (self.halpha_flux and self.hbeta_flux):
            return None
        ratio = self.halpha_flux / self.hbeta_flux
        nearest = np.clip(ratio, *POSSIBLE_RATIO)
        error = np.hypot(self.halpha_flux_error, nearest * self.hbeta_flux_error) / self.hbeta_flux
        return ratio if abs(ratio - nearest) > 3 * error else None

    def intrinsic_lya(self, count: int) -> tuple[Array, Remark]:
        """Samples of the Lyα flux that was emitted, and a note on where it came from."""
        alpha = _positive(self.halpha_flux or 1, self.halpha_flux_error, count, 4)
        beta = _positive(self.hbeta_flux or 1, self.hbeta_flux_error, count, 5)
        guess = None
        if self.ebv is not None:
            ebv = _positive(self.ebv, self.ebv_error, count, 6)
        elif self.halpha_flux and self.hbeta_flux:
            excess = np.log10(alpha / beta / HALPHA_PER_HBETA)
            ebv = np.maximum(2.5 * excess / (K_HBETA - K_HALPHA), 0)
        else:
            ebv, guess = _positive(*USUAL_EBV, count, 6), USUAL_EBV
        if self.halpha_flux:
            emitted, line = alpha * 10 ** (0.4 * K_HALPHA * ebv), "Hα"
        else:
            emitted, line = HALPHA_PER_HBETA * beta * 10 ** (0.4 * K_HBETA * ebv), "Hβ"
        scatter = 10 ** (BALMER_SCATTER * even_normals(count, 7))
        note = remark(
            "f_esc.balmer",
            line=line,
            ebv=self.ebv,
            guess=guess,
            dusty=bool(np.median(ebv)),
            measured=self.is_measured,
        )
        return LYA_PER_HALPHA * emitted * scatter, note


def _positive(mean: float, sigma: float, count: int, stream: int) -> Array:
    """Samples of a Gaussian that is cut off at zero."""
    above = ndtr(mean / sigma) if sigma else 1
    return np.asarray(mean - sigma * ndtri(above * (1 - even_shares(count, stream))))


def escape_fraction(
    flux: Quantity, ew: Quantity, is_distant: Array, balmer: Sequence[Balmer], remarks: Remarks
) -> Quantity:
    """From the observed line `flux` and rest `ew`. `is_distant` lines have crossed the IGM."""
    count, constraint = ew.samples.shape[1], ew.constraint.copy()
    f_esc, has_line = np.empty(ew.samples.shape), np.array([known.has_line for known in balmer])
    for relation, rows in ((NEARBY, ~is_distant), (DISTANT, is_distant)):
        width = np.log10(np.clip(ew.samples[rows], relation.low / 3, relation.high) / 50)
        # With no continuum left, all that is known is what such galaxies have in general.
        width = np.where(constraint[rows, None] == PRIOR, 0.4 * even_normals(count, 8), width)
        middle = relation.level + relation.slope * width
        # The scatter is cut off where everything would escape.
        shares = even_shares(count, 3) * ndtr(-middle / relation.scatter)
        f_esc[rows] = 10 ** (middle + relation.scatter * ndtri(shares))
        # The relation says nothing of how little escapes from a line that may not be there.
        may_be_absent = rows & (ew.at.p05 < relation.low / 3)
        f_esc[may_be_absent & (constraint == LOWER_LIMIT)] = np.nan
        constraint[may_be_absent & (constraint == MEASURED)] = UPPER_LIMIT
        follows = rows & ~has_line & np.isfinite(f_esc[:, 0])
        add_remark(
            remarks, follows, "f_esc.relation", source=relation.source, scatter=relation.scatter
        )
    for row in np.flatnonzero(has_line).tolist():
        emitted, note = balmer[row].intrinsic_lya(count)
        is_strong = constraint[row] == MEASURED and np.median(ew.samples[row]) > STRONG
        usual = np.median(f_esc[row]) if is_strong else np.nan
        f_esc[row], constraint[row] = flux.samples[row] / emitted, MEASURED
        if flux.at.p05[row] <= 0:
            f_esc[row] = _positive(flux.at.p50[row], flux.at.error[row], count, 1) / emitted
            constraint[row] = UPPER_LIMIT
        remarks[row].append(note)
        if ratio := balmer[row].impossible_ratio:
            remarks[row].append(remark("balmer_ratio", ratio=ratio, intrinsic=HALPHA_PER_HBETA))
        middle = np.median(f_esc[row])
        if not PLAUSIBLE[0] < middle < PLAUSIBLE[1] or middle < usual / MOST_BELOW_USUAL:
            hint = {"usual": usual} if is_strong else {}
            code = "f_esc_implausible.low" if is_strong else "f_esc_implausible"
            remarks[row].append(remark(code, f_esc=middle, **hint))
    return Quantity.of(f_esc, {"long_name": "Lyα escape fraction, to publish"}, constraint)


def source_of_escape(results: Results) -> dict[str, Array]:
    """The statistic FROM_EW, for results that have an escape fraction."""
    if "f_esc" not in results.quantities:
        return {}
    follows = [any(note.code == "f_esc.relation" for note in x.remarks) for x in results.outcomes]
    return {FROM_EW: np.where(np.isnan(results.quantities["f_esc"].at.p50), np.nan, follows)}
