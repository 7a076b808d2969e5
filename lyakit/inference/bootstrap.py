"""The errors of a stack, from the same method run on its bootstrap resamples.

Galaxies differ in all of a line's pixels at once, which the errors of the pixels cannot say.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lyakit._support.arrays import Array
from lyakit.finding.members import Member
from lyakit.measuring.absorption import HAS_TROUGH
from lyakit.remarks import remark
from lyakit.results.constraints import PRIOR, SHARES
from lyakit.results.galaxies import Results
from lyakit.results.quantity import Quantity
from lyakit.spectra.many import Spectra

RESAMPLES = "bootstrap"
"""The variable of a stack that holds them."""
FEWEST = 5
"""Resamples that must have a quantity, for its error to be known."""
KEPT = 32
"""Samples of each resample's posterior, of which only the median is used."""


def count_of(members: Sequence[Member]) -> int:
    """How many resamples the stacks among a galaxy's spectra all have; 0 if none is a stack."""
    stacks = [member.origin for member in members if RESAMPLES in member.origin]
    return min((stack[RESAMPLES].size // stack.sizes["wavelength"] for stack in stacks), default=0)


def resampled(members: Sequence[Member], count: int, stack: Results) -> list[Member]:
    """The spectra of `count` galaxies, in each of which a resample takes the place of a stack."""
    # Otherwise an absorber's ew would be that of the emission alone in some of the resamples.
    is_absorber = any(one.code == "absorber" for one in stack.outcomes[0].remarks)
    galaxies, attrs = [], {HAS_TROUGH: 1} if is_absorber else {}
    for spectra, origin, number in members:
        if RESAMPLES in origin:
            flux = origin[RESAMPLES].transpose(..., "wavelength").values[:count]
            spectra, origin = spectra._replace(flux=flux), origin.drop_vars(RESAMPLES)
            origin = origin.assign_attrs(attrs)
        arrays = (np.broadcast_to(array, (count, array.shape[1])) for array in spectra)
        galaxies.append(Member(Spectra(*arrays), origin, number))
    return galaxies


def widened(stack: Results, resamples: Results) -> Results:
    """The result of one `stack`, with the spread of its `resamples` wherever that is the wider."""
    quantities, rare = dict(stack.quantities), []
    for name, quantity in stack.quantities.items():
        medians = resamples.quantity(name).at.p50
        medians = medians[np.isfinite(medians)]
        if not quantity.at.error[0] > 0 or quantity.constraint[0] == PRIOR:
            continue
        if medians.size >= FEWEST:
            quantities[name] = _widened(quantity, medians)
        elif len(resamples.failures) < len(resamples) - FEWEST:  # They lack only this.
            quantities[name] = Quantity.of(np.nan * quantity.samples, quantity.attrs)
        if 2 * medians.size <= len(resamples):
            rare.append(name)
    for name, limit in quantities.items():
        if "confidence" in limit.attrs:  # It is a multiple of the flux's error.
            growth = quantities["flux"].at.error[0] / stack.quantities["flux"].at.error[0]
            samples, percentiles = growth * limit.samples, growth * limit.percentiles
            quantities[name] = limit._replace(samples=samples, percentiles=percentiles)
    stack.outcomes[0].remarks.append(remark("bootstrap", count=len(resamples)))
    if rare:
        stack.outcomes[0].remarks.append(remark("rare_in_sample", names=rare))
    return replace(stack, quantities=quantities)


def _widened(quantity: Quantity, medians: Array) -> Quantity:
    # Each sample keeps its rank, so the quantities keep their correlations.
    ranks = (quantity.samples.argsort().argsort() + 0.5) / quantity.samples.size
    shift = quantity.at.p50[0] - np.median(medians)
    # The shift must not carry a parameter past the end of its range.
    every = np.append(medians, quantity.samples)
    samples, percentiles = (
        np.clip(np.quantile(medians, shares, method="hazen") + shift, every.min(), every.max())
        for shares in (ranks, SHARES[None])
    )
    wider = quantity._replace(samples=samples, percentiles=percentiles)
    return wider if wider.at.error[0] > quantity.at.error[0] else quantity
