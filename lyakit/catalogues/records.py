"""`Results` packed into the rows of a journal, and unpacked again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lyakit._support.arrays import groups_of
from lyakit._support.errors import LyakitError, NoResolutionError
from lyakit.catalogues.runner import VACUUM_ASSUMED
from lyakit.model.priors import describe_prior
from lyakit.remarks import notes_of, worded
from lyakit.results.constraints import MEASURED, SHARES
from lyakit.results.galaxies import OK, Outcome, Results
from lyakit.results.quantity import Quantity, thinned

PRECISE = "z_sys", "z"
"""These quantities are stored in double precision, as is any that exceeds LARGEST."""
LARGEST = 1e30
ALWAYS_MEASURED = "flux", "luminosity"
NO_RESOLUTION = "no_resolution"


class Record(NamedTuple):
    """One galaxy's result. Its `layout` and `priors` are JSON that many rows share.

    Attributes:
        checksum: that of its input; empty if trying again might give another result.
        plot: the name of its picture; empty if the row failed, and None if it has none.
        hint: the code of any advice that a batch's summary should give.
        layout: what the `numbers` hold.
        priors, z_prior: those of every parameter but `z`, and that of `z`.
        windows: those that were fitted, from `packed_windows`, if they are kept.
    """

    position: int
    checksum: str
    plot: str | None
    status: str
    flags: str
    notes: str
    hint: str
    layout: str
    priors: str
    z_prior: str
    numbers: bytes
    windows: bytes = b""


def records_of(
    results: Results, checksums: Sequence[str], windows: Sequence[bytes] = ()
) -> Iterator[Record]:
    """`checksums` has that of each galaxy's input, and `windows` has its packed ones."""
    layout = _layout_of(results)
    packed = np.empty(len(results), _type_of(json.dumps(layout, default=str)))
    for name, quantity in results.quantities.items():
        packed[name]["samples"] = thinned(quantity.samples, layout["samples"])
        packed[name]["percentiles"] = quantity.percentiles
        packed[name]["constraint"] = quantity.constraint
    for name, column in results.statistics.items():
        packed[_statistic(name)] = column
    layouts, priors, flags = _with_units(layout, results), _described(results), results.flags
    for row, (position, outcome) in enumerate(
        zip(results.index.tolist(), results.outcomes, strict=True)
    ):
        # This flag's explanation holds both redshifts.
        tension = [note.text for note in outcome.remarks if note.name == "z_tension"]
        yield Record(
            position=position,
            checksum=checksums[row] if isinstance(outcome.failure, LyakitError | None) else "",
            plot="" if outcome.failure else None,
            status=outcome.status,
            flags=flags[row],
            notes=" ".join(notes_of(outcome.remarks) + tension),
            hint=_hint(outcome),
            layout=layouts[row],
            priors=priors[row],
            z_prior=json.dumps(describe_prior(outcome.priors["z"])) if outcome.priors else "",
            numbers=packed[row : row + 1].tobytes(),
            windows=windows[row] if windows else b"",
        )


def results_of(records: Sequence[Record], layouts: Sequence[str] = ()) -> Results:
    """The inverse of `records_of`, with flags and notes as text, and without the priors.

    They also have, as NaN, whatever else these `layouts` hold.
    """
    parts = [_unpacked(layout, []) for layout in layouts]
    for rows in groups_of(record.layout for record in records):
        parts.append(_unpacked(records[rows[0]].layout, [records[row] for row in rows.tolist()]))
    return Results.joined(parts)


def constrained_in(layouts: Sequence[str]) -> set[str]:
    """The quantities that may be limits, or mere priors."""
    return {name for layout in layouts for name in json.loads(layout)["constrained"]}


def _layout_of(results: Results) -> dict[str, Any]:
    quantities, is_fitted = results.quantities, any(outcome.priors for outcome in results.outcomes)
    return {
        "attrs": {name: quantity.attrs for name, quantity in quantities.items()},
        "statistics": list(results.statistics),
        "samples": max((quantity.samples.shape[1] for quantity in quantities.values()), default=0),
        "precise": [
            name
            for name, quantity in quantities.items()
            if name in PRECISE or (abs(quantity.percentiles) > LARGEST).any()
        ],
        "constrained": [
            name
            for name, quantity in quantities.items()
            if (is_fitted and name not in ALWAYS_MEASURED)
            or (quantity.constraint != MEASURED).any()
        ],
    }


def _with_units(layout: Mapping[str, Any], results: Results) -> list[str]:
    """Each galaxy's `layout` as JSON, with its own units where the galaxies differ in them."""
    mixed = {name: q.units for name, q in results.quantities.items() if q.units is not None}

    @cache
    def text(*units: str) -> str:
        attrs = {
            name: layout["attrs"][name] | {"units": unit}
            for name, unit in zip(mixed, units, strict=True)
        }
        return json.dumps({**layout, "attrs": layout["attrs"] | attrs}, default=str)

    return list(map(text, *mixed.values())) if mixed else [text()] * len(results)


def _described(results: Results) -> list[str]:
    """Each galaxy's priors but that on `z`, as JSON. Galaxies share most of those objects."""
    if not any(outcome.priors for outcome in results.outcomes):
        return [""] * len(results)
    gas = [{n: p for n, p in outcome.priors.items() if n != "z"} for outcome in results.outcomes]
    texts = [""] * len(gas)
    for rows in groups_of(tuple(map(id, priors.values())) for priors in gas):
        text = json.dumps({name: describe_prior(prior) for name, prior in gas[rows[0]].items()})
        for row in rows.tolist() if results.outcomes[rows[0]].priors else ():
            texts[row] = text
    return texts


def _hint(outcome: Outcome) -> str:
    if outcome.failure:
        return NO_RESOLUTION if isinstance(outcome.failure, NoResolutionError) else ""
    return VACUUM_ASSUMED if VACUUM_ASSUMED in outcome.diagnostics else ""


def _statistic(name: str) -> str:
    """The name of a statistic's field, which cannot clash with a quantity's."""
    return f"statistic {name}"


@lru_cache(maxsize=256)
def _type_of(text: str) -> np.dtype[Any]:
    layout, fields = json.loads(text), list[Any]()
    for name in layout["attrs"]:
        samples = "samples", "<f8" if name in layout["precise"] else "<f4", (layout["samples"],)
        fields.append((name, [samples, ("percentiles", "<f8", SHARES.size), ("constraint", "i1")]))
    return np.dtype(fields + [(_statistic(name), "<f8") for name in layout["statistics"]])


def _unpacked(text: str, records: Sequence[Record]) -> Results:
    layout = json.loads(text)
    packed = np.ndarray(len(records), _type_of(text), b"".join(row.numbers for row in records))
    quantities = {}
    for name, attrs in layout["attrs"].items():
        x = packed[name]
        quantities[name] = Quantity(x["samples"], x["percentiles"], x["constraint"], attrs)
    statistics = {name: packed[_statistic(name)] for name in layout["statistics"]}
    outcome_of = cache(_outcome)  # Rows with the same text share one.
    outcomes = [outcome_of(record.status, record.flags, record.notes) for record in records]
    return Results(
        np.array([record.position for record in records], int), outcomes, quantities, statistics
    )


def _outcome(status: str, flags: str, notes: str) -> Outcome:
    remarks = worded(dict.fromkeys(flags.split(), ""), [notes])
    return Outcome(remarks, None if status == OK else LyakitError(status))
