"""The most accurate systemic redshift that a spectrum gives."""

from contextlib import suppress

import numpy as np
import xarray as xr

import lyakit

FITTERS = ("mcmc", "npe")
"""One follows the shell and the other has learnt to bear misfit, so they err differently."""
ABOUT_THE_GAS = (
    "prior_edge",
    "gas_unconstrained",
    "no_continuum",
    "continuum_subtracted",
    "multimodal",
)
"""Flags that say nothing of the redshift beyond what its error does."""
UNRELIABLE = {"outside_training", "unconverged"}
LEVELS = (np.arange(1000) + 0.5) / 1000


class Best(lyakit.RedshiftEstimator):
    """The mean of two shell fits, each calibrated on real galaxies, joined with the other lines."""

    name = "best"
    takes_other_lines = True

    def estimate(self, spectra: xr.Dataset) -> xr.DataArray:
        line = lyakit.LineWindows.of(spectra)
        seed, (sampler, network) = spectra.attrs.get("seed"), FITTERS
        fits = [lyakit.fit(line, method=sampler, seed=seed)]
        with suppress(lyakit.LyakitError):  # The network refuses the lowest resolutions.
            fits.append(lyakit.fit(line, method=network, seed=seed))
        used = [result for result in fits if not UNRELIABLE & set(result.flags)] or fits[:1]
        # Their errors are mostly shared, so the quantiles are averaged and the width is kept.
        z_sys = np.mean([np.quantile(r.posterior["z_sys"], LEVELS) for r in used], axis=0)
        warnings = {f: text for f, text in used[0].warnings.items() if f not in ABOUT_THE_GAS}
        notes = [
            f"By {result.method}: {note.text}"
            for result in used
            for note in result.remarks
            if note.name == "z_sys"
        ]
        return xr.DataArray(z_sys, dims="sample", attrs={"warnings": warnings, "notes": notes})
