"""Checks of the parts of a model: geometries and degraders."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array, Values, bin_edges
from lyakit.finding.windows import LineWindows
from lyakit.inference.posterior import errors_after
from lyakit.inference.prediction import pixels_by_group
from lyakit.interfaces.degrader import Batch, Degrader, Stage
from lyakit.interfaces.geometry import Geometry
from lyakit.model.default_degraders import default_degrader
from lyakit.model.forward import Model
from lyakit.model.mocks import mock
from lyakit.model.parameters import RESERVED, Parameter
from lyakit.registry import load_degrader, load_geometry
from lyakit.testing.trials import APART, Require, Z, checking, mock_lines

ROWS = 12


def check_geometry(geometry: Any) -> None:
    """Sound parameters and bins, and finite profiles that depend on their own row alone."""
    part = load_geometry(geometry)
    with checking("geometry", part) as require:
        require(bool(part.parameters), "has no parameters")
        values = _prior_draws(part.parameters, require)
        offsets = np.asarray(part.offsets)
        require(offsets[0] < 0 < offsets[-1], "has offsets that do not span line centre")
        flux = _by_row(part.checked_evaluate, values, require)
        require(flux.min() >= -1e-6 * flux.max(), "gives negative flux")
        for p in part.parameters:
            ends = np.resize([end for end in (p.low, p.high) if np.isfinite(end)], ROWS)
            part.checked_evaluate(values | {p.name: ends})
        if part.gives_escape_fraction:
            f_esc = _by_row(lambda v: np.asarray(part.escape_fraction(**v)), values, require)
            require(f_esc.shape == (ROWS,) and (f_esc >= 0).all(), "gives invalid escape fractions")
        for name, quantity in part.derived(values).items():
            require(
                quantity.sizes == {"sample": ROWS},
                f"gives a derived {name} that is not on `sample`",
            )
        mock(part, z=1, fwhm=0.5, snr=10, **{name: column[0] for name, column in values.items()})


def check_degrader(degrader: Any) -> None:
    """Finite flux of the right shape, with the input untouched, and chance only in seeded mocks.

    One that is `vectorised` must treat spectra together as it does each alone.
    """
    part = load_degrader(degrader).at_redshift(Z)
    with checking("degrader", part) as require:
        require(isinstance(getattr(part, "stage", None), Stage), "has no stage from lyakit.Stage")
        (lines,) = mock_lines()
        window = lines.to_dataset()
        values = _prior_draws(part.parameters, require) | {"z": np.linspace(Z - 1e-3, Z, ROWS)}
        pixels, step = window.sizes["wavelength"], part.prepare(window)

        def degrade(values: dict[str, Array], rng: np.random.Generator | None = None) -> Array:
            batch = _batch_for(part, pixels, values, rng)
            flux, out = batch.flux.copy(), step(batch)
            require(np.array_equal(batch.flux, flux), "changes the flux that it is given")
            width = pixels if part.stage >= Stage.PIXELS else len(out.edges) - 1
            shapes = out.flux.shape, (len(flux), width)
            require(shapes[0] == shapes[1], "gives flux of shape {}, not {}".format(*shapes))
            require(np.isfinite(out.flux).all(), "gives NaN or infinite flux")
            return out.flux

        _by_row(degrade, values, require)
        first, second = (degrade(values, np.random.default_rng(1)) for _ in range(2))
        require(np.array_equal(first, second), "draws from a generator other than the batch's")
        if part.stage == Stage.NOISE:
            _by_row(lambda subset: errors_after([part], window, subset), values, require)
        elif part.vectorised:
            _check_stacked(
                part, replace(lines, line_spread=lines.line_spread * [[1], [1.6]]), values, require
            )


def _prior_draws(parameters: Sequence[Parameter], require: Require) -> dict[str, Array]:
    rng = np.random.default_rng(1)
    values = {p.name: p.default_prior.quantile(rng.random(ROWS)) for p in parameters}
    require(len(values) == len(parameters), "has two parameters of one name")
    for p in parameters:
        require(
            p.name.isidentifier() and p.name not in RESERVED,
            f"has a parameter named {p.name!r}",
        )
        require(
            p.low <= p.default_prior.low and p.default_prior.high <= p.high,
            f"has a prior on {p.name} beyond its range",
        )
    return values


def _by_row(
    function: Callable[[dict[str, Array]], Array], values: dict[str, Array], require: Require
) -> Array:
    """The function's output, once it is shown to be repeatable and to treat each row alone."""
    copies = {name: column.copy() for name, column in values.items()}
    together = function(copies)
    require(
        all(np.array_equal(copies[n], values[n]) for n in values),
        "changes the values that it is given",
    )
    require(np.array_equal(function(copies), together), "gives another result when called again")
    alone = function({name: column[-1:] for name, column in copies.items()})
    tolerance = 1e-4 * abs(together[-1]).max()
    require(
        np.allclose(alone[0], together[-1], atol=tolerance),
        "lets the rows of a batch affect each other",
    )
    return together


def _batch_for(
    part: Degrader, pixels: int, values: Values, rng: np.random.Generator | None = None
) -> Batch:
    """A line as it reaches this degrader: in a fit or, with `rng`, in a mock."""
    is_binned = part.stage >= Stage.PIXELS and part.name != default_degrader(Stage.PIXELS).name
    centres = (np.arange(pixels) - 80) / 8 if is_binned else Geometry.offsets
    flux = np.tile(1 + 9 * np.exp(-(centres**2)), (len(values["z"]), 1))
    error = np.ones(flux.shape) if part.stage == Stage.NOISE and rng is None else None
    return Batch(flux, bin_edges(Geometry.offsets), values, rng, error)


def _check_stacked(part: Degrader, lines: LineWindows, values: Values, require: Require) -> None:
    each = ROWS // len(lines)
    values = {**values, "z": values["z"] + np.repeat(APART - Z, each)}
    ((_, pixels, _),) = pixels_by_group(lines, [Model.assemble("thin-shell", Z, "none")], each)
    together = part.prepare(pixels)(_batch_for(part, lines.flux.shape[1], values))
    for row, good in enumerate(lines.good):
        rows = slice(row * each, (row + 1) * each)
        subset = {name: column[rows] for name, column in values.items()}
        alone = part.prepare(lines.to_dataset(row))(_batch_for(part, good.sum(), subset))
        if part.stage < Stage.PIXELS:
            # The two may come on different bins.
            flux = _rebinned(together, alone.edges)[rows]
        else:
            flux = together.flux[rows][:, good]
        require(
            np.allclose(flux, alone.flux, atol=5e-3 * abs(alone.flux).max()),
            "is vectorised, but treats spectra together otherwise than it does each alone",
        )


def _rebinned(batch: Batch, edges: Array) -> Array:
    given, wanted = ((x[1:] + x[:-1]) / 2 for x in (batch.edges, edges))
    return np.array([np.interp(wanted, given, row) for row in batch.flux])
