"""The windows that each galaxy was fitted on, packed into bytes for a batch to keep.

Only what a fit needs is kept: neither the `surroundings`, nor the remarks of the search.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, groups_of
from lyakit.finding.modes import Mode
from lyakit.finding.tracers import FoundLine, Traced
from lyakit.finding.windows import Galaxies, LineWindows, Surroundings
from lyakit.inference.bootstrap import RESAMPLES
from lyakit.model.priors import Prior, describe_prior, rebuild_prior
from lyakit.results.galaxies import Fitted, Outcome
from lyakit.spectra.noise import Noise
from lyakit.spectra.resolution import FILLED_SLIT

FIELDS = np.dtype(
    [
        *((name, "<f8") for name in ("z", "half_width", "snr", "p_lya")),
        *((name, "?") for name in ("has_line", "is_resolved", "has_milky_way", "noiseless")),
        ("z_range", "<f8", 2),
        ("peak", "<i4"),
    ]
)
"""The fields of `LineWindows` that are stored as they are."""
HEADER = np.dtype(
    [("fields", FIELDS), ("noise", "<f8", len(Noise._fields)), ("start", "<f8"), ("scale", "<f8")]
)
"""Single precision holds the Å from the `start`, and fluxes of any size over their `scale`."""
SINGLE = np.dtype("<f4")
LENGTH_BYTES = 4
ATTRIBUTES = "z_of_axis", "z_of_sample", FILLED_SLIT


def packed_windows(outcomes: Sequence[Outcome]) -> list[bytes]:
    """The bytes of each galaxy. They are empty if no model was fitted, and for a stack, whose
    errors need its bootstrap resamples."""
    packed = [b""] * len(outcomes)
    fitted = [(at, outcome.fitted) for at, outcome in enumerate(outcomes) if outcome.fitted]
    for group in groups_of(id(fit.galaxies) for _, fit in fitted):
        galaxies = fitted[group[0]][1].galaxies
        if any(RESAMPLES in lines.origin for lines in galaxies):
            continue
        windows = list(zip(*map(_pack, galaxies), strict=True))
        for at, fit in (fitted[place] for place in group.tolist()):
            packed[at] = _joined([_pack_redshift(fit), *windows[fit.row]])
    return packed


def unpacked_windows(packed: bytes) -> tuple[Galaxies, Prior | None]:
    """One galaxy's windows, and the user's prior on its redshift."""
    redshift, *windows = _split(packed)
    known, galaxy = json.loads(redshift or "{}"), list(map(_unpack, windows))
    if mode := known.get("other_lines"):
        mode["lines"] = list(map(FoundLine._make, mode["lines"]))
        mode |= {name: list(map(Traced._make, mode[name])) for name in ("traced", "agreed")}
        galaxy[0].other_lines[0] = Mode(**mode | {"unexplained": tuple(mode["unexplained"])})
    return galaxy, rebuild_prior(known["prior"]) if "prior" in known else None


def _pack_redshift(fitted: Fitted) -> bytes:
    known = {"prior": describe_prior(fitted.z_prior)} if fitted.z_prior else {}
    if mode := fitted.galaxies[0].other_lines[fitted.row]:
        known["other_lines"] = asdict(mode)
    return json.dumps(known, default=np.generic.item).encode() if known else b""


def _pack(lines: LineWindows) -> Iterator[bytes]:
    """Each of n windows without its padding, which depends on the others."""
    firsts, counts = lines.inside.argmax(axis=1), lines.inside.sum(axis=1)
    header = np.empty(len(lines), HEADER)
    for name in FIELDS.names or ():
        header["fields"][name] = getattr(lines, name)
    header["fields"]["peak"] -= firsts
    header["noise"] = np.column_stack(lines.noise)
    header["start"] = lines.wavelength[np.arange(len(lines)), firsts]
    header["scale"] = lines.error.min(axis=1)
    scaled = (x / header["scale"][:, None] for x in (lines.flux, lines.error, lines.stated_error))
    pixels = np.stack([lines.wavelength - header["start"][:, None], *scaled], 2, dtype=SINGLE)
    widths, attrs = lines.line_spread.astype(SINGLE), lines.origin.attrs
    shared = {name: float(attrs[name]) for name in ATTRIBUTES if name in attrs}
    shared |= {"mock": True} if "mock" in attrs else {}
    about = json.dumps({"number": lines.number, "unit": lines.stated_unit, "attrs": shared})
    has_table = "lsf" in lines.origin
    for row, (first, count) in enumerate(zip(firsts.tolist(), counts.tolist(), strict=True)):
        inside = slice(first, first + count)
        fwhm = widths[row, inside] if widths.shape[1] > 1 else widths[row]
        table = _lsf_across(lines.origin, lines.wavelength[row, inside]) if has_table else ()
        arrays = header[row : row + 1], pixels[row, inside], fwhm, *table
        yield _joined([about.encode(), *(array.tobytes() for array in arrays)])


def _lsf_across(origin: xr.Dataset, wavelength: Array) -> list[Array]:
    """A tabulated line-spread function: its responses, their offsets and, if it varies, their
    wavelengths. Only those that the window lies between are kept."""
    lsf, nodes = origin["lsf"], []
    if "lsf_wavelength" in lsf.dims:
        lsf = lsf.sortby("lsf_wavelength")
        first, last = np.searchsorted(lsf["lsf_wavelength"], wavelength[[0, -1]])
        lsf = lsf[max(first - 1, 0) : last + 1]
        nodes = [lsf["lsf_wavelength"]]
    return [np.asarray(x, SINGLE) for x in (lsf / lsf.max(), lsf["lsf_offset"], *nodes)]


def _unpack(packed: bytes) -> LineWindows:
    text, numbers, *parts = _split(packed)
    about, header = json.loads(text), np.frombuffer(numbers, HEADER)
    pixels, fwhm, *table = (np.frombuffer(part, SINGLE).astype(float) for part in parts)
    offsets, *scaled = pixels.reshape(-1, 4).T[:, None]
    wavelength = header["start"] + offsets
    flux, error, stated_error = (header["scale"] * x for x in scaled)
    origin = xr.Dataset(attrs=about["attrs"])
    origin["flux"] = (), np.nan, {"units": about["unit"]} if about["unit"] else {}
    if table:
        responses, *axes = table
        coords = list(zip(("lsf_offset", "lsf_wavelength"), axes, strict=False))[::-1]
        origin["lsf"] = xr.DataArray(responses.reshape([x.size for _, x in coords]), coords)
    fields: dict[str, Any] = {name: header["fields"][name].copy() for name in FIELDS.names or ()}
    return LineWindows(
        wavelength=wavelength,
        flux=flux,
        error=error,
        stated_error=stated_error,
        inside=np.ones(flux.shape, bool),
        line_spread=fwhm[None],
        other_lines=np.full(1, None),
        index=np.zeros(1, int),
        noise=Noise(*header["noise"].T.copy()),
        surroundings=Surroundings(wavelength, flux, error),
        remarks=[[]],
        origin=origin,
        number=about["number"],
        **fields,
    )


def _joined(parts: Iterable[bytes]) -> bytes:
    """Each part follows its length."""
    return b"".join([len(part).to_bytes(LENGTH_BYTES, "little") + part for part in parts])


def _split(joined: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(joined):
        start = end + LENGTH_BYTES
        end = start + int.from_bytes(joined[end:start], "little")
        yield joined[start:end]
