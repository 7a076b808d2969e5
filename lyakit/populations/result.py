"""What `lyakit.fit_population` returns, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit.populations.shape import EXPONENTIAL, GAUSSIAN, LOGNORMAL, Shape
from lyakit.remarks import ROUTINE_NOTES
from lyakit.results import latex
from lyakit.results.exports import KEYS, Exportable, as_table
from lyakit.results.summary import percentiles

if TYPE_CHECKING:
    from astropy.table import QTable
    from matplotlib.figure import Figure

KIND = "population"
MODELS = {
    GAUSSIAN: "a Gaussian",
    LOGNORMAL: "a Gaussian in its log10",
    EXPONENTIAL: "an exponential",
}
MEANINGS = {
    "mean": "Mean {name}",
    "spread": "Intrinsic standard deviation",
    "fraction": "Fraction with {name} above {above}",
    "slope": "Slope of the mean with {against}",
    "emitters": "Fraction with any emission",
    "scale": "Mean {name} of the emitters",
    "mean_log10": r"Mean of $\log_{{10}}$ {name}",
    "spread_log10": r"Standard deviation of $\log_{{10}}$ {name}",
    "slope_log10": r"Slope of the mean $\log_{{10}}$ {name} with {against}",
}
"""What each row is called in LaTeX."""


@dataclass(frozen=True, repr=False, eq=False)
class Population(Exportable):
    """What a sample of galaxies says of one quantity, as a whole and in any bins.

    Attributes:
        posterior: the whole sample's `mean` and `spread` on `sample`, in the quantity's unit, with
            any `fraction` and `slope`. A lognormal adds `mean_log10` and `spread_log10`. Equivalent
            widths may add the share of `emitters`, and their `scale`. The coordinates are the
            parameters of the `shape`.
        binned: the same on (`bin`, `sample`), with NaN for a bin of fewer than two galaxies.
        galaxies: on `galaxy`, those that count: the `row` of the batch, the `name`, the `p16`,
            `p50` and `p84` or else the limit, the `constraint`, and any value `by` which they were
            split, or that a trend is `against`.
        shared: whether all were taken to have one value. That is `mean`, and `spread` is zero.
        shape: the `low` and `high` ends of the population, whether they are its `log`, and
            what else it has.
        bins: each one's `label`, `count`, `edges`, `median` of the column, `constraints`, `flags`
            and `diagnostics`.
        left_out: how many of the batch's rows do not count, by the reason.
        diagnostics: the name of the `shape`; `sampling_noise`, the error from having few samples
            over that from the data; and for a fitted parameter, the number of `refits`.
    """

    posterior: xr.Dataset
    binned: xr.Dataset
    galaxies: xr.Dataset
    parameter: str
    shared: bool
    shape: dict[str, Any]
    by: str | None
    bins: list[dict[str, Any]]
    left_out: dict[str, int]
    warnings: dict[str, str]
    notes: list[str]
    diagnostics: dict[str, Any]
    provenance: dict[str, Any]
    above: float | None = None
    against: str | None = None
    at: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """All but the samples, in types that JSON can hold. `parameters` has `mean` and `spread`,
        in the form of a fit's, and so has that of each of the `bins`."""
        count, bins = self.galaxies.sizes["galaxy"], []
        for index, about in enumerate(self.bins):
            binned = self.binned.isel(bin=index)
            samples = {
                name: binned[name].assign_attrs(constraint=constraint)
                for name, constraint in about["constraints"].items()
            }
            rest = {key: value for key, value in about.items() if key != "constraints"}
            bins.append(rest | {"parameters": self._entries(samples)})
        shape = Shape(**self.shape)
        model = MODELS[shape.name] + " for the emitters" * shape.non_emitters
        heading = f"{self.parameter} of {count} galaxies, as "
        heading += "one value that they share" if self.shared else model
        about = {"heading": heading, "count": count, "flags": self.flags, "bins": bins}
        about[ROUTINE_NOTES] = self.diagnostics.get(ROUTINE_NOTES, [])
        return self._metadata() | about | {"parameters": self._entries(self.posterior)}

    def to_table(self) -> "QTable":
        """A row for the whole sample, then one for each bin, with astropy's units."""
        summary = self.to_dict()
        parts: list[Any] = [summary | {"label": "all"}, *summary["bins"]]
        columns: dict[str, Any] = {key: [part[key] for part in parts] for key in ("label", "count")}
        columns["flags"] = [" ".join(part["flags"]) for part in parts]
        about = {}
        for name, entry in summary["parameters"].items():
            for key in KEYS:
                lacking = "" if key == "constraint" else np.nan
                entries = (part["parameters"].get(name, {}) for part in parts)
                columns[f"{name}_{key}"] = [values.get(key, lacking) for values in entries]
                about[f"{name}_{key}"] = {"units": entry["unit"], "long_name": entry["description"]}
        return as_table(columns, about, {key: summary[key] for key in ("warnings", "notes")})

    def plot(self, path: storage.PathLike | None = None, title: str = "") -> "Figure":
        """The galaxies and their population, or its run with the bins; saved to any `path`."""
        from lyakit.plots.population import plot_population

        return plot_population(self, path, title)

    def save(self, path: storage.PathLike, overwrite: bool = False) -> None:
        """Write netCDF for `Population.load`. Only `overwrite` replaces other data."""
        binned = self.binned.rename({name: f"bin_{name}" for name in self.binned.variables})
        stored = self.posterior.merge(binned).merge(self.galaxies)
        storage.save(stored, path, KIND, self._metadata(), overwrite)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Population":
        """Open what `save` wrote. It needs neither the batch nor its plugins."""
        stored, metadata = storage.load(path, KIND)
        binned = stored[[name for name in stored if "bin" in stored[name].dims]]
        binned = binned.drop_vars(list(binned.coords))
        binned = binned.rename({name: str(name).removeprefix("bin_") for name in binned.variables})
        posterior = stored.drop_dims(["bin", "galaxy"], errors="ignore")
        galaxies = stored.drop_dims(["bin", "sample"], errors="ignore")
        return cls(posterior, binned, galaxies, **metadata)

    def _latex_rows(self, summary: Mapping[str, Any], nuisance: bool) -> list[list[str]]:
        """The rows of the whole sample and of each bin, under a line that counts its galaxies."""
        unit = latex.unit(summary["parameters"]["mean"]["unit"])
        words = {
            "name": latex.heading(self.parameter),
            "above": f"${self.above or 0:g}$ {unit}".rstrip(),
            "against": latex.heading(self.against or ""),
        }
        meanings = MEANINGS | ({"mean": "Shared value of {name}"} if self.shared else {})
        where = ""
        if self.against:
            per = latex.unit(self.galaxies["against"].attrs.get("units", ""))
            where = f", at {words['against']} $= {self.at:.4g}$ {per}".rstrip()
        rows = []
        for part in [{**summary, "label": "Whole sample"}, *summary["bins"]]:
            count = f"{part['count']} {'galaxy' if part['count'] == 1 else 'galaxies'}"
            rows.append([f"{latex.text(part['label'])}: {count}{where}"])
            rows += [
                [rf"\quad {meanings[name].format(**words)}", latex.cell(x), latex.unit(x["unit"])]
                for name, x in part["parameters"].items()
                if not x.get("assumed")
            ]
        return rows

    def _entries(self, samples: Any) -> dict[str, Any]:
        entries = {str(name): percentiles(samples[name]) for name in samples}
        if self.shared and entries:
            entries["spread"]["assumed"] = True
        return entries

    def _metadata(self) -> dict[str, Any]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: x for name, x in named.items() if not isinstance(x, xr.Dataset)}
