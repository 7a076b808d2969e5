"""Whether the data measure a parameter, only limit it, or leave it to its prior."""

from collections.abc import Sequence

import numpy as np

from lyakit._support.arrays import Array, groups_of
from lyakit.model.priors import EitherSign, Fixed, Prior

CONSTRAINTS = np.array(["measured", "upper_limit", "lower_limit", "prior"], object)
MEASURED, UPPER_LIMIT, LOWER_LIMIT, PRIOR = range(4)
SHARES = np.array([0.05, 0.16, 0.5, 0.84, 0.95])
"""The percentiles that a result keeps of each quantity. The outer two are its limits."""
UNMOVED = 0.17
"""A posterior is its prior if no percentile has moved by more than this share of the prior."""
OPEN_END = 0.2
"""The posterior reaches an end of its prior if the 5th percentile is so much nearer to that end
than the median is. For a flat posterior the ratio is 0.1, and for a Gaussian 2σ from the
end, 0.27."""
LEAST_EXCLUDED = 0.2
"""A 95% limit must exclude this share of the prior, where the prior's own would exclude 0.05. A
90% interval must gain as much on the prior's own."""
PRESSED = 0.012
"""It presses against that end if its 16th percentile lies within this share of the prior."""


def constraint_of(percentiles: Array, priors: Sequence[Prior]) -> tuple[Array, Array]:
    """Each of n posteriors' constraint, and whether it presses against its prior's end.

    `percentiles` is (n, len(SHARES)).
    """
    shares, has_ends = np.tile(SHARES, (len(priors), 1)), np.zeros(len(priors), bool)
    is_reversed = np.zeros(len(priors), bool)
    for rows in groups_of(map(id, priors)):
        prior, values = priors[rows[0]], percentiles[rows]
        if isinstance(prior, EitherSign):
            is_reversed[rows] = values[:, 2] < 0
            values = np.where(is_reversed[rows, None], -values[:, ::-1], values)
            prior = prior.magnitude
        if not isinstance(prior, Fixed):
            shares[rows], has_ends[rows] = prior.cdf(values), prior.has_ends
    shares = np.where(is_reversed[:, None], 1 - shares[:, ::-1], shares)
    low, below, middle, above, high = shares.T
    open_below = has_ends & (low <= OPEN_END * middle)
    # A slow inflow borders on slow outflows, not on the end of its prior.
    open_above = has_ends & (1 - high <= OPEN_END * (1 - middle)) & ~is_reversed
    # With both ends open, the data favour one of them or neither.
    is_both = open_below & open_above
    constraint = np.select(
        [
            (abs(shares - SHARES).max(axis=1) < UNMOVED) | is_both & (above - below > 0.5),
            open_below & ~(is_both & (middle > 0.5)),
            open_above,
        ],
        [PRIOR, UPPER_LIMIT, LOWER_LIMIT],
        MEASURED,
    )
    ends = [constraint == UPPER_LIMIT, constraint == LOWER_LIMIT]
    excluded = np.select(ends, [1 - high, low], 1 - high + low - SHARES[0])
    constraint[excluded < LEAST_EXCLUDED] = PRIOR
    ends = [is_limit & (constraint != PRIOR) for is_limit in ends]
    return constraint, np.select(ends, [below, 1 - above], 1) < PRESSED


def inherited(derived: Array, parameters: Array, constraints: Array) -> Array:
    """Derived quantities, (q, n, k), are as well constrained as the parameter that each follows
    most. `parameters` is (n, d, k or fewer), their `constraints` (n, d), and the result (q, n)."""

    def ranks(samples: Array) -> Array:
        centred = samples.argsort().argsort() - (samples.shape[-1] - 1) / 2
        return np.asarray(centred * (np.ptp(samples, axis=-1, keepdims=True) > 0))

    correlation = np.einsum(
        "qnk,ndk->qnd", ranks(derived[..., : parameters.shape[2]]), ranks(parameters)
    )
    followed = abs(correlation).argmax(axis=2)
    sign = np.sign(np.take_along_axis(correlation, followed[..., None], 2)[..., 0])
    constraint = np.where(sign == 0, PRIOR, constraints[np.arange(len(constraints)), followed])
    is_flipped = (sign < 0) & np.isin(constraint, (UPPER_LIMIT, LOWER_LIMIT))
    return np.where(is_flipped, UPPER_LIMIT + LOWER_LIMIT - constraint, constraint)
