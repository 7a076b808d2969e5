"""A population of fitted parameters, with as many further fits as its samples need."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.catalogues.refitting import CannotRefit, refit
from lyakit.inference.derived import BASELINE_EW
from lyakit.model.priors import Prior
from lyakit.populations.baseline import Emission, log_density_in_log
from lyakit.populations.hierarchy import Inferred, infer
from lyakit.populations.sampled import Column, Sampled
from lyakit.populations.shape import Shape
from lyakit.results.galaxies import Results

SAMPLES, ROUGH, EFFECTIVE = 1024, 60, 250
"""A further fit keeps so many samples. The population is drawn to so many effective samples before
that, and at the end."""
USUAL_REFITS, MOST_REFITS = 2, 4
GOOD, USABLE = (30.0, 0.6), (8.0, 1.5)
"""The least `effective` samples of a galaxy, and the most `noise` of an `Inferred`."""
PLAUSIBLE, PROBED = 1.5, 16
"""Up to this usual reduced χ² the model may be exact, as it is for mocks. So many galaxies are
then fitted with the misfit and without it."""
SHOWS_MISFIT = 1.5
"""The ln evidence that the misfit must gain for each galaxy. Its size follows the data, so it loses
nothing even on mocks. Nearby galaxies gain hundreds."""


@dataclass
class Refitter:
    """Holds the galaxies of these `rows` of a `batch`, as they were last fitted.

    Attributes:
        is_exact: whether their samples are of the true posterior, with no offset expected.
        misfit: that of further fits, if it is not the batch's.
        refits: how many further fits there have been.
        refusal: why there can be none, once that is known.
        effective: that of the usual galaxy, in the last population.
    """

    batch: xr.Dataset
    rows: Array
    galaxies: Sampled
    is_exact: bool
    workers: int | None
    progress: bool
    refusal: str = ""
    misfit: float | None = None
    refits: int = 0
    effective: float = np.inf

    def infer(self, shapes: Sequence[Shape]) -> Inferred:
        """Fit the galaxies again until enough samples lie within the population, or say why not."""
        found = infer(self.galaxies, shapes, ROUGH)
        while not self.refusal and not (self.is_exact and self._samples_suffice(found, GOOD)):
            most = USUAL_REFITS if self._samples_suffice(found, USABLE) else MOST_REFITS
            if self.refits >= most:
                break
            try:
                self._refit(found)
            except CannotRefit as error:
                self.refusal = str(error)
            else:
                found = infer(self.galaxies, shapes, ROUGH)
        found = infer(self.galaxies, shapes, EFFECTIVE)
        if not (self._samples_suffice(found, USABLE) or self.galaxies.is_uninformative):
            why = self.refusal or "Further fits did not mend that. Fix a parameter, or give z."
            raise LyakitError(
                f"The {self.galaxies.count} samples of each galaxy cannot bear this population, "
                f"since too few of them lie within it. {why}"
            )
        return found

    @property
    def diagnostics(self) -> dict[str, Any]:
        stored = self.batch.sizes["sample"]
        about = {
            "samples": self.galaxies.count if self.refits else stored,
            "refits": self.refits,
            "no_misfit": self.misfit == 0,
        }
        return about | {
            "effective_samples": self.effective,
            "others": list(self.galaxies.columns)[1:],
        }

    def select(self, rows: Array) -> "Refitter":
        return replace(self, rows=self.rows[rows], galaxies=self.galaxies.select(rows))

    def _samples_suffice(self, found: Inferred, limits: tuple[float, float]) -> bool:
        self.effective = self.galaxies.effective(found)
        # After further fits, what is still too narrow for the samples is narrow enough.
        may_be_biased = (limits == GOOD or not self.refits) and self.galaxies.is_too_narrow(found)
        return self.effective >= limits[0] and found.noise <= limits[1] and not may_be_biased

    def _refit(self, found: Inferred) -> None:
        """A galaxy whose fit fails keeps the samples that it had."""
        wanted = self.galaxies.priors_for(found, is_rough=not self.is_exact)
        # Without its misfit, any feature of a real continuum would pass for a damping wing.
        if not (self.refits or self.galaxies.emission) and self._has_no_misfit():
            self.misfit = 0.0
        fits = self._fits(self.rows, wanted, self.misfit, f"Fitting again ({self.refits + 1})")
        if len(fits.failures) > len(fits) / 10:
            raise CannotRefit(f"Many could not be fitted again. One says: {fits.failures[0]}")
        columns = {}
        for name, before in self.galaxies.columns.items():
            priors = [
                old if fit.failure or old is None else fit.priors[name]
                for old, fit in zip(before.priors, fits.outcomes, strict=True)
            ]
            columns[name] = Column(
                _new_or_old(fits.quantity(name).samples, before.samples), priors, before.log
            )
        if emission := self.galaxies.emission:
            strength = self.galaxies.strength
            log_prior = [
                x if fit.failure else log_density_in_log(fit.priors[strength], x)
                for fit, x in zip(fits.outcomes, fits.quantity(strength).samples, strict=True)
            ]
            log_ew = np.log(fits.quantity(BASELINE_EW).samples + 1e-30)
            log_ew = _new_or_old(log_ew, emission.log_ew)
            emission = Emission(
                emission.curves, log_ew, _new_or_old(np.array(log_prior), emission.log_prior)
            )
        self.galaxies = replace(self.galaxies, columns=columns, emission=emission)
        self.is_exact = True
        self.refits += 1

    def _has_no_misfit(self) -> bool:
        """Whether the model is exact. Allowing for a misfit that is absent hides the spread."""
        if not json.loads(self.batch.attrs["lyakit_metadata"]).get("settings", {}).get("misfit"):
            return False
        probed = self.rows[:: -(-self.rows.size // PROBED)]
        # An exact fit of a line that the model misses is slow, and needless.
        chi2 = (self.batch["chi2_red"] / self.batch["error_scale"] ** 2).values[self.rows]
        if np.median(chi2) > PLAUSIBLE:
            return False
        exact, usual = (self._fits(probed, {}, size, "Testing the misfit") for size in (0, None))
        gain = usual.statistic("log_evidence") - exact.statistic("log_evidence")
        return bool(np.isfinite(gain).any() and np.nanmean(gain) < SHOWS_MISFIT)

    def _fits(
        self, rows: Array, priors: Mapping[str, Prior], misfit: float | None, label: str
    ) -> Results:
        how: Any = {"workers": self.workers, "progress": self.progress, "label": label}
        return refit(self.batch, rows, priors, SAMPLES, misfit=misfit, **how)


def _new_or_old(samples: Array, before: Array) -> Array:
    """The new `samples` of each galaxy, or those from `before` where its fit failed."""
    kept = before[:, np.arange(samples.shape[1]) % before.shape[1]]
    return np.where(np.isnan(samples), kept, samples)
