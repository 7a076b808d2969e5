"""`lyakit.mock`: a model as a spectrograph would record it (Gurung-López et al. 2022, §2.5)."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support.arguments import checks_types
from lyakit._support.arrays import BATCH, Array, Values, column
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import resolve_seed, single_threaded
from lyakit.interfaces.degrader import Stage
from lyakit.interfaces.window import UNRESOLVED, Window
from lyakit.model.default_degraders import default_degrader
from lyakit.model.forward import IGM_FROM_Z, Model
from lyakit.model.parameters import REDSHIFT, GivenValues, Parameter, broadcast_values
from lyakit.model.priors import Prior, values_at
from lyakit.model.quality import Setup
from lyakit.spectra.cleaning import MIN_PIXELS
from lyakit.spectra.many import Spectra
from lyakit.spectra.readers.raw import MAX_PIXELS
from lyakit.spectra.resolution import FILLED_SLIT, LineSpread
from lyakit.spectra.spectrum import make_spectrum, with_edges

HALF_RANGE = 30.0
"""A mock covers so many rest Å either side of the line."""
WIDE_RANGE = 31.0
"""`even_pixels` cover so many, so that their ends never show a network where line centre is."""
BEYOND_WINDOW = 1.05
"""The factor in wavelength by which a mock outreaches a geometry's own window."""
PIXEL = Parameter("pixel", 1e-4, 1e3, unit="Angstrom")


@checks_types
def mock(
    geometry: Any = "thin-shell",
    *,
    z: ArrayLike,
    fwhm: float | None = None,
    resolution: float | None = None,
    instrument: str | None = None,
    lsf: LineSpread | None = None,
    pixel: float | None = None,
    wavelength: ArrayLike | None = None,
    snr: float | None = None,
    seed: int | None = None,
    igm: Any = "auto",
    degraders: Iterable[Any] = (),
    **values: Any,
) -> xr.Dataset:
    """A mock spectrum, in units of the injected continuum.

    Args:
        geometry: its name, or an instance.
        z: the systemic redshift.
        fwhm, resolution, instrument, lsf: the line-spread function, as for `make_spectrum`.
        pixel: pixel width in observed Å; by default half the FWHM.
        wavelength: pixel centres in observed Å, even or not, in place of `pixel`.
        snr: the brightest noiseless pixel over the noise. With none, there is no noise.
        seed: for the noise and the sightlines.
        igm: as for `fit`. "scatter" gives each mock a random sightline.
        degraders: further ones, by name or as instances.
        values: the model's parameters. They and `z` broadcast, giving many spectra on one axis.
            One whose default prior is a fixed value may be left out.

    Returns:
        `flux`, `error` and `fwhm` on `wavelength`, and each parameter's true value.
    """
    noise = [] if snr is None else [default_degrader(Stage.NOISE, snr=snr)]
    model = Model.assemble(geometry, float(REDSHIFT.check(z).max()), igm, [*degraders, *noise])
    line_spread = {"fwhm": fwhm, "resolution": resolution, "instrument": instrument, "lsf": lsf}
    pixels = _pixels(REDSHIFT.check(z), pixel, wavelength, model.geometry.window, **line_spread)
    of_slit = {FILLED_SLIT: 1} if FILLED_SLIT in pixels.attrs else {}
    model = model.for_compact_source() if of_slit else model
    values = model.geometry.with_defaults(values)
    truth = broadcast_values([REDSHIFT, *model.parameters], {"z": z, **values})
    redshifts = truth["z"]
    seed = resolve_seed(seed)
    rng = np.random.default_rng(seed)
    unset = [p.name for d in model.degraders for p in d.parameters if p.name not in truth]
    truth |= {name: xr.full_like(redshifts, np.nan) for name in unset}
    flat = {name: array.values.flatten() for name, array in truth.items()}

    automatic = isinstance(igm, str) and igm == "auto"
    flux, error = np.zeros((2, redshifts.size, pixels.sizes["wavelength"]))
    with single_threaded():
        for redshift in np.unique(flat["z"]):
            local = model.without_igm() if automatic and redshift < IGM_FROM_Z else model
            adapted = tuple(degrader.at_redshift(redshift) for degrader in local.degraders)
            local = replace(local, degraders=adapted)
            same = np.flatnonzero(flat["z"] == redshift)
            for degrader in local.degraders:
                given = {name: x[same] for name, x in flat.items() if name not in unset}
                for name, drawn in degrader.completed(given, rng).items():
                    flat[name][same] = drawn
            chosen = GivenValues({name: flat[name][same] for name in flat})
            recorded = record(local, pixels.assign_attrs(z=redshift), chosen, rng)
            flux[same], error[same] = recorded.flux, recorded.error
    truth |= {name: redshifts.copy(data=flat[name].reshape(redshifts.shape)) for name in unset}

    dims, shape = (*redshifts.dims, "wavelength"), (*redshifts.shape, -1)
    spectra = {"flux": (dims, flux.reshape(shape)), "error": (dims, error.reshape(shape))}
    attrs = {"mock": model.geometry.name, "seed": seed, **of_slit}
    resolution_of = {name: pixels[name] for name in ("fwhm", "lsf") if name in pixels}
    return xr.Dataset({**spectra, **resolution_of, **truth}, attrs=attrs)


def record(model: Model, pixels: xr.Dataset, values: Values, rng: np.random.Generator) -> Spectra:
    """The spectra that these `pixels` would record of n models. Every mock is made here.

    Their errors are zero unless the model has a degrader that adds noise.
    """
    predict, count = model.prepare(pixels, rng), len(values["z"])
    flux, error = np.zeros((2, count, pixels.sizes["wavelength"]))
    for rows in (slice(start, start + BATCH) for start in range(0, count, BATCH)):
        batch = predict(GivenValues({name: values[name][rows] for name in values}))
        flux[rows], error[rows] = batch.flux, 0 if batch.error is None else batch.error
    wavelength = np.broadcast_to(column(pixels, "wavelength"), flux.shape)
    fwhm = np.broadcast_to(column(pixels, "fwhm"), flux.shape)
    return Spectra(wavelength, flux, error, fwhm)


def draw_values(
    model: Model, priors: Mapping[str, Prior], z: float, count: int, rng: np.random.Generator
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each parameter's values at `z`, from `priors` or its default one; and their quantiles there,
    whatever the others' values are."""
    shares = {p.name: rng.random(count) for p in model.parameters}
    chosen = {p.name: priors.get(p.name, p.default_prior) for p in model.parameters}
    values = values_at(chosen, shares, {"z": np.full(count, z)})
    shares |= {n: p.cdf(values[n]) for n, p in chosen.items() if p.given(values) is not p}
    return values, shares


def _pixels(
    z: Array,
    pixel: float | None,
    wavelength: ArrayLike | None,
    window: Window | None,
    **line_spread: Any,
) -> xr.Dataset:
    """An empty spectrum with the mock's pixels and resolution."""

    def blank(centres: Any) -> xr.Dataset:
        ones, unit = np.ones(np.shape(centres)), getattr(centres, "unit", "Angstrom")
        spectrum = make_spectrum(centres, ones, ones, unit=unit, frame="vacuum", **line_spread)
        if "fwhm" not in spectrum:
            raise LyakitError("A mock needs the resolution, the fwhm or an instrument.")
        return spectrum

    if wavelength is None:
        line = LYA * (1 + z.mean())
        fwhm = blank(line + np.arange(MIN_PIXELS) / 100)["fwhm"].values[0]
        step = fwhm / 2 if pixel is None else PIXEL.one(pixel)
        margin = max(HALF_RANGE * (1 + z.max()), 6 * fwhm, MIN_PIXELS * step)
        start, stop = max(LYA * (1 + z.min()) - margin, step), LYA * (1 + z.max()) + margin
        if window:
            is_resolved = SPEED_OF_LIGHT * max(fwhm, 2 * step) < UNRESOLVED * line
            low, high = window.span_for(is_resolved)
            start = max(min(start, low * (1 + z.min()) / BEYOND_WINDOW), step)
            stop = max(stop, high * (1 + z.max()) * BEYOND_WINDOW)
        if (stop - start) / step > MAX_PIXELS:
            raise LyakitError(f"Pixels of {step:g} Å would number more than {MAX_PIXELS:,}.")
        # The grid is not tied to the line, so where the line falls in a pixel varies with z.
        wavelength = step * np.arange(np.ceil(start / step), stop / step)
    elif pixel is not None:
        raise LyakitError("Give the pixel width or the wavelengths, not both.")
    spectrum = blank(wavelength)
    return with_edges(spectrum.isel(wavelength=np.isfinite(spectrum["fwhm"].values)))


def even_pixels(
    setup: Setup, width: float, phase: float = 0.0, half_range: float = WIDE_RANGE
) -> xr.Dataset:
    """Empty pixels of this `width` around a line, for degraders. `phase` shifts them, in pixels."""
    half = int(max(half_range * (1 + setup.z), 12 * setup.fwhm, 20 * width) / width)
    edges = LYA * (1 + setup.z) + width * (np.arange(-half, half + 1) + phase)
    columns = {
        "lower_edge": edges[:-1],
        "upper_edge": edges[1:],
        "fwhm": np.full(2 * half, setup.fwhm, float),
    }
    return xr.Dataset(
        {name: ("wavelength", column) for name, column in columns.items()},
        {"wavelength": edges[:-1] + width / 2},
        {"z": setup.z},
    )
