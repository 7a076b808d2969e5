"""How well a posterior's models match the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import xarray as xr
from scipy.ndimage import uniform_filter1d

from lyakit._support.arrays import Array, Values, ks_distance, pick, quantiles
from lyakit._support.least_squares import LeastSquares
from lyakit.finding.windows import Galaxies, LineWindows, select
from lyakit.inference.covariance import LINE_REACH
from lyakit.inference.likelihood import Likelihood, Solution, is_subtracted
from lyakit.inference.prediction import Predictor
from lyakit.measuring.peaks import OPAQUE_Z, vertex
from lyakit.model.forward import IGM_FROM_Z, Model

MOST_DRAWN_PIXELS = 4_000_000
POOR_SHAPE = 0.10
"""Mocks with a 5% ripple stay well below this, and those with a third peak lie well above."""
FEW_PIXELS, SMOOTHING = 24, 5
LINE_LEVEL = 0.05
"""The line is where the model departs from its continuum by this share of the peak."""
AT_BREAK = 25_000.0
"""km/s from Lyα within which a break lies."""
DAMPINGS = np.array([0.3, 10, 300])
"""Of the Levenberg-Marquardt steps that are tried together, across the range of the samples."""


@dataclass(frozen=True)
class Assessment:
    """For n lines. The best model is the closest to the data within the range of the samples.

    Attributes:
        drawn, solution: some samples, (n, k), and their models.
        predicted: (n, k, m) those models before they are scaled to the data.
        best: (n, m) in the data's unit.
        residuals: (n, m) from it, in units of the measured noise.
        chi2_red, ks: (n,) as a `Result` has them.
        shape_error: (n,) the rms of the smooth part of the residuals, over that of the line.
        peak: (n,) the observed Å at which the best model peaks.
    """

    drawn: Values
    solution: Solution
    predicted: Array
    best: Array
    residuals: Array
    chi2_red: Array
    ks: Array
    shape_error: Array
    peak: Array

    def select(self, row: int) -> "Assessment":
        rows = slice(row, row + 1)
        drawn = {name: samples[rows] for name, samples in self.drawn.items()}
        own = (x[rows] for x in list(vars(self).values())[2:])
        return Assessment(drawn, Solution(*(x[rows] for x in self.solution)), *own)


def assess(
    galaxies: Galaxies, models: Sequence[Model], values: Values, free: list[str], draws: int
) -> list[Assessment]:
    """One for each of the galaxies' windows, which share their best model.

    `values` are posterior samples, (n, samples), of which the `free` ones were fitted.
    """
    sizes = [lines.flux.shape[1] for lines in galaxies]
    count = min(draws, total := values["z"].shape[1], max(MOST_DRAWN_PIXELS // sum(sizes), 8))
    columns = np.linspace(0, total - 1, count).astype(int)
    drawn = {name: samples[:, columns] for name, samples in values.items()}
    solvers = [_Solver(one, models) for one in galaxies]
    predicted = [solver.predict(drawn) for solver in solvers]
    solutions = list(map(_Solver.solve, solvers, predicted))
    subtracted = np.array([is_subtracted(solution.subtracted) for solution in solutions])
    flux, continuum = _end_to_end(solutions)
    chi2 = _chi2(*_data(galaxies), flux)
    chosen = chi2.argmin(axis=1)
    best, continuum = (x[np.arange(len(models)), chosen] for x in (flux, continuum))

    # A degrader's parameters are mostly set by their priors, and cost no degree of freedom.
    own = {"z", *(p.name for p in models[0].geometry.parameters)}
    pixels = np.array([one.good.sum(axis=1) for one in galaxies])
    freedom = np.maximum(pixels - len(own.intersection(free)) * pixels / pixels.sum(axis=0) - 1, 1)
    gain = np.array(
        [one.noise.variance_gain(np.array(one.flux.shape[1:]))[:, 0] for one in galaxies]
    )
    enough = freedom.sum(axis=0) + 2 * np.sqrt(2 * (freedom * gain).sum(axis=0))
    is_spread = np.any([np.ptp(drawn[name], axis=1) > 0 for name in free], axis=0)
    # Misfit lets every sample stray from the data, so none of them need be a best fit.
    if (rows := np.flatnonzero((chi2.min(axis=1) > enough) & is_spread)).size:
        start = {name: samples[rows, chosen[rows]] for name, samples in drawn.items()}
        samples = {name: values[name][rows] for name in free}
        rounds = 2 + count // 32
        best[rows], continuum[rows] = _closest(
            select(galaxies, rows),
            [models[row] for row in rows.tolist()],
            start,
            best[rows],
            samples,
            enough[rows],
            rounds,
            subtracted[:, rows],
        )
    parts = (np.hsplit(x, np.cumsum(sizes[:-1], dtype=int)) for x in (best, continuum))
    each = zip(galaxies, solutions, predicted, *parts, freedom, strict=True)
    return [_assessment(drawn, *one) for one in each]


def _assessment(
    drawn: Values,
    lines: LineWindows,
    solution: Solution,
    predicted: Array,
    best: Array,
    continuum: Array,
    freedom: Array,
) -> Assessment:
    residuals, widths = (lines.flux - best) / lines.error, np.diff(lines.edges) * lines.good
    excess = (best - continuum) * lines.inside
    shape_error = _shape_error(lines, residuals, excess)
    # A long continuum must not hide a miss at Lyα itself.
    if not (near := abs(lines.velocity) < AT_BREAK).all():
        shape_error = np.maximum(shape_error, _shape_error(lines, residuals * near, excess * near))
    return Assessment(
        drawn,
        solution,
        predicted,
        best,
        residuals,
        chi2_red=(((lines.flux - best) / lines.stated_error) ** 2).sum(axis=1) / freedom,
        ks=np.minimum(ks_distance(lines.flux * widths, best * widths + 1e-300), 1),
        shape_error=shape_error,
        peak=_peak(lines, best, solution.flux.mean(axis=1)),
    )


def with_models(line: LineWindows, assessment: Assessment, model: Model) -> xr.Dataset:
    """One line's data with the best `model` and its band, `model_p16` to `model_p84`."""
    flux, drawn = assessment.solution.flux[0], assessment.drawn
    low, high = quantiles(flux.T, [0.16, 0.84]).T
    curves = {"model": assessment.best[0], "model_p16": low, "model_p84": high}
    if model.igm:
        seen, emitted = assessment.predicted[0], Predictor(line, [model.without_igm()])(drawn)[0]
        before = assessment.best[0] + assessment.solution.amplitude[0, :, None] * (emitted - seen)
        names = ("before_igm_p16", "before_igm", "before_igm_p84")
        curves |= dict(zip(names, quantiles(before.T, [0.16, 0.5, 0.84]).T, strict=True))
    window = line.to_dataset().rename(error="noise").rename(stated_error="error")
    attrs, good = window["flux"].attrs, line.good[0]
    window = window.assign({name: ("wavelength", x[good], attrs) for name, x in curves.items()})
    return window.drop_attrs(deep=False)


class _Solver:
    """Models of some lines, and their best amplitudes and continua, against the noise alone."""

    def __init__(self, lines: LineWindows, models: Sequence[Model]) -> None:
        self.predict, self._unit = Predictor(lines, models), lines.error.min(axis=1, keepdims=True)
        weight = (self._unit / lines.error)[:, None]
        self._likelihood = Likelihood(
            lines.flux / self._unit,
            lines.velocity * lines.inside,
            lines.flank_weights,
            lambda flux: flux * weight,
            models[0].continuum,
        )

    def solve(self, predicted: Array, subtracted: Array | None = None) -> Solution:
        flux, continuum, amplitude, chance = self._likelihood.solve(predicted, subtracted)
        unit = self._unit[..., None]
        return Solution(flux * unit, continuum * unit, amplitude * self._unit, chance)


def _end_to_end(parts: Sequence[Sequence[Array]]) -> tuple[Array, Array]:
    """The first two arrays of each of a galaxy's spectra, with their pixels one after another."""
    if len(parts) == 1:
        return parts[0][0], parts[0][1]
    first, second = (np.concatenate([part[i] for part in parts], axis=-1) for i in (0, 1))
    return first, second


def _data(galaxies: Galaxies) -> tuple[Array, Array]:
    """The flux and the error of all the windows."""
    return _end_to_end([(one.flux, one.error) for one in galaxies])


def _chi2(data: Array, error: Array, flux: Array) -> Array:
    residuals = (data[:, None] - flux) / error[:, None]
    return np.asarray(np.einsum("nkm,nkm->nk", residuals, residuals))


def _closest(
    galaxies: Galaxies,
    models: Sequence[Model],
    start: Values,
    start_flux: Array,
    samples: Values,
    enough: Array,
    rounds: int,
    subtracted: Array,
) -> tuple[Array, Array]:
    """The flux and continuum of the least-squares model from `start`, within the samples' range."""
    names = list(samples)
    low, high = (np.column_stack([f(samples[n], axis=1) for n in names]) for f in (np.min, np.max))
    is_log, span = (low > 0) & (high > 3 * low), np.maximum(high - low, 1e-300)
    ratio = np.where(is_log, high, 2) / np.where(is_log, low, 1)
    first = np.column_stack([start[name] for name in names])
    point = np.where(
        is_log,
        np.log(np.where(is_log, first / (low + 1e-300), 1)) / np.log(ratio),
        (first - low) / span,
    )

    @cache
    def solvers(rows: tuple[int, ...]) -> list[_Solver]:
        return [_Solver(one, [models[row] for row in rows]) for one in select(galaxies, list(rows))]

    def solve(rows: Array, points: Array) -> tuple[Array, Array]:
        each = [x[rows, None] for x in (is_log, low, ratio, span, high)]
        tried = np.where(each[0], each[1] * each[2] ** points, each[1] + each[3] * points)
        values = {name: x[rows, None].repeat(points.shape[1], 1) for name, x in start.items()}
        values |= dict(zip(names, np.moveaxis(np.minimum(tried, each[4]), 2, 0), strict=True))
        pairs = zip(solvers(tuple(rows.tolist())), subtracted, strict=True)
        return _end_to_end([one.solve(one.predict(values), flat[rows]) for one, flat in pairs])

    data, error = _data(galaxies)

    def residuals_at(rows: Array, points: Array) -> Array:
        return np.asarray((solve(rows, points)[0] - data[rows, None]) / error[rows, None])

    rows, residuals = np.arange(len(models)), (start_flux - data) / error
    fits = LeastSquares(residuals_at, rows, point, residuals, low=0, high=1, scale_damping=False)
    for _ in range(rounds):
        slopes = fits.slopes(nudges=np.where(fits.points < 0.5, 0.01, -0.01))
        gain = fits.step(slopes, DAMPINGS * (fits.chi2 / enough[fits.rows])[:, None])
        point[fits.rows] = fits.points
        fits.keep((gain > 0.5) & ((fits.chi2 > enough[fits.rows]) | (rounds > 2)))
        if not fits.rows.size:
            break
    best, continuum = solve(rows, point[:, None])
    return best[:, 0], continuum[:, 0]


def _shape_error(lines: LineWindows, residuals: Array, excess: Array) -> Array:
    """Products of neighbouring residuals average to zero for white noise, whatever its true size.
    So this does not grow with signal-to-noise, and is zero unless the misfit is significant."""
    scale = np.maximum(abs(excess).max(axis=1, keepdims=True), 1e-300)
    is_line, pixels = abs(excess) >= LINE_LEVEL * scale, np.arange(excess.shape[1])
    first, last = is_line.argmax(axis=1), pixels[-1] - is_line[:, ::-1].argmax(axis=1)
    margin = np.maximum((last - first) // 8, 2)
    counted = (pixels >= (first - margin)[:, None]) & (pixels <= (last + margin)[:, None])
    # Emission that the model lacks counts wherever it lies; absorption lines nearby do not.
    gain = lines.noise.variance_gain(np.array([SMOOTHING]))
    counted |= uniform_filter1d(residuals, SMOOTHING) * np.sqrt(SMOOTHING / gain) > 4
    counted &= lines.good
    # The model has only the mean of the forest, and not its lines.
    has_forest = (lines.z >= IGM_FROM_Z) & (lines.z < OPAQUE_Z)
    counted &= (lines.velocity > -LINE_REACH) | ~has_forest[:, None]
    error = np.where(counted, lines.error, 0) / np.maximum(
        scale, 1e-6 * lines.error.min(1, keepdims=True)
    )
    difference, variance = residuals * error, (error**2).sum(axis=1)
    correlation, spread = lines.noise.correlation, np.sqrt((error**4).sum(axis=1))
    # A line of few pixels has no smooth part to tell from noise.
    is_short = counted.sum(axis=1) < FEW_PIXELS
    power = np.where(
        is_short,
        (difference**2).sum(axis=1) - variance,
        (difference[:, 1:] * difference[:, :-1]).sum(axis=1) - correlation * variance,
    )
    noise = spread * np.where(is_short, np.sqrt(2), 1) * np.sqrt(gain[:, 0])
    line = np.maximum(((excess / scale * counted) ** 2).sum(axis=1), 1e-9)
    return np.asarray(np.minimum(np.sqrt(np.maximum(power - 3 * noise, 0) / line), 10))


def _peak(lines: LineWindows, best: Array, typical: Array) -> Array:
    """The top of a parabola through the brightest pixel and its neighbours.

    Of two like peaks, chance decides which is higher in the `best` model, so the `typical` chooses.
    """
    typical = np.where(lines.inside, typical, -np.inf)
    stretch = np.cumsum(typical < typical.max(axis=1, keepdims=True) / 2, axis=1)
    is_near = stretch == pick(stretch, typical.argmax(axis=1))[:, None]
    top = np.where(lines.inside & is_near, best, -np.inf).argmax(axis=1)
    return lines.at(vertex(best, np.clip(top, 1, best.shape[1] - 2)))
