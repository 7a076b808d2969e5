"""What a column of neutral hydrogen lets through."""

import numpy as np

from lyakit import Array


def transmission(log_nh: Array, section: Array) -> Array:
    """(n, bins), for n columns in log cm⁻² and the cross-`section`, (bins,) or (n, bins)."""
    depth = (10.0**log_nh).astype(np.float32)[:, None] * section.astype(np.float32)
    # Deeper still, the result would be a denormal number, and those are slow.
    return np.asarray(np.exp(-np.minimum(depth, 30)))
