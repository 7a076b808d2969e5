"""One galaxy's result, whether it was fitted or measured, and its file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit.model.priors import Prior, rebuild_prior
from lyakit.remarks import Remark, in_words, notes_of, warnings_of
from lyakit.results import migrations
from lyakit.results.exports import Exportable, as_inference_data
from lyakit.results.summary import percentiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "result"
SPECTRUM_PREFIX = "spectrum_"
OTHER = re.compile(r"other(\d+)_flux")
"""In a file, each further spectrum of the galaxy has such a prefix on all its names."""
STORED_APART = "posterior", "spectrum", "other_spectra", "remarks"


class Details(NamedTuple):
    """What a method adds to a galaxy's row to make its `Result`.

    Attributes:
        spectra: by number, with the one that shows Lyα best first.
        diagnostics, provenance, fields: any further ones of the `Result`.
    """

    spectra: dict[int, xr.Dataset]
    diagnostics: dict[str, Any]
    provenance: dict[str, Any]
    fields: dict[str, Any]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result(Exportable):
    """What `fit` or `measure` found, with all that is needed to judge, plot and repeat it.

    Attributes:
        posterior: each quantity on `sample`, with its `constraint` among its attributes. A fit has
            `z_sys`, `f_esc`, what was observed, `z`, the model's parameters and derived quantities.
        spectrum: the good pixels of the spectrum that shows Lyα best. A fit's have their stated
            `error` and measured `noise`, the best `model`, and the posterior's band `model_p16` to
            `model_p84`; with an IGM, also `before_igm` and its band. A measurement's have their
            measured `error`, the `base` that the line stands on, the `smoothed` flux, any `skewed`
            fit, and which pixels are `in_continuum`; their attribute `line_range` has the observed
            Å between which the flux was integrated.
        other_spectra: the galaxy's other spectra, by their number, from 1.
        remarks: the flags and the notes, each as a code with its values.
        diagnostics: such as `effective_samples`, and `error_scale`, the measured noise over the
            stated errors.
        provenance: the versions of lyakit and its plugins, the seed, priors, options and the
            input's checksum.
        chi2_red: the best model's chi-square per degree of freedom, with the errors as given.
        ks: the largest gap between the normalised cumulative flux of the data and the best model.
        modes: the separate solutions, heaviest first, each with a `weight` and a `median`.
        z: the redshift that a measurement's velocities and rest frame refer to.
    """

    posterior: xr.Dataset
    spectrum: xr.Dataset
    other_spectra: dict[int, xr.Dataset]
    method: str
    remarks: list[Remark]
    diagnostics: dict[str, Any]
    provenance: dict[str, Any]
    geometry: str | None = None
    chi2_red: float | None = None
    ks: float | None = None
    modes: list[dict[str, Any]] = field(default_factory=list)
    z: float | None = None

    @cached_property
    def warnings(self) -> dict[str, str]:  # type: ignore[override]
        """Each flag, with its explanation."""
        return warnings_of(self.remarks)

    @property
    def notes(self) -> list[str]:
        """What was read, assumed and masked."""
        return notes_of(self.remarks)

    @property
    def samples(self) -> xr.Dataset:
        """The `posterior`. A measured value is spread over the samples by its error."""
        return self.posterior

    @property
    def seed(self) -> int:
        return int(self.provenance["seed"])

    @property
    def spectra(self) -> list[xr.Dataset]:
        """Every spectrum, each as `spectrum` is, in the order in which they were given."""
        every = {self.diagnostics.get("main_spectrum", 1): self.spectrum, **self.other_spectra}
        return [every[number] for number in sorted(every)]

    @property
    def priors(self) -> dict[str, Prior]:
        """The priors of the fit, rebuilt from its provenance."""
        return {name: rebuild_prior(prior) for name, prior in self.provenance["priors"].items()}

    def to_dict(self) -> dict[str, Any]:
        """Everything but the samples and the spectra, in types that JSON can hold."""
        remarks = in_words(self.remarks) | {"flags": self.flags}
        parameters = {str(name): percentiles(self.posterior[name]) for name in self.posterior}
        return {**self._metadata(), "seed": self.seed, **remarks, "parameters": parameters}

    def to_arviz(self) -> Any:
        """The posterior, as one chain, and the data, for ArviZ: `pip install arviz`."""
        return as_inference_data(self.posterior, self.spectrum)

    def plot(self, path: storage.PathLike | None = None, title: str = "") -> "Figure":
        """The data with the model or the measurements; saved to `path` if one is given."""
        from lyakit.plots.fit import plot_fit
        from lyakit.plots.measurement import plot_measurement

        return (plot_fit if self.geometry else plot_measurement)(self, path, title)

    @checks_types
    def corner(
        self, path: storage.PathLike | None = None, parameters: Sequence[str] | None = None
    ) -> "Figure":
        """Every pair of `parameters`: by default, all the fitted ones but the IGM's."""
        from lyakit.plots.corner import plot_corner

        return plot_corner(self, path, parameters)

    def save(self, path: storage.PathLike, overwrite: bool = False) -> None:
        """Write a netCDF file that `load_result` opens. Only `overwrite` replaces other data."""
        names = {name: f"{SPECTRUM_PREFIX}{name}" for name in self.spectrum}
        parts = [self.posterior, self.spectrum.rename(names)]
        for number, other in self.other_spectra.items():
            names = {name: f"other{number}_{name}" for name in {*other.variables, *other.dims}}
            parts.append(other.rename(names))
        # With its text, a remark does not depend on the codes of any later release.
        remarks = [remark._replace(wording=remark.text)._asdict() for remark in self.remarks]
        metadata = self._metadata() | _plain({"remarks": remarks, "marks": self.spectrum.attrs})
        storage.save(xr.merge(parts, combine_attrs="override"), path, KIND, metadata, overwrite)

    def _metadata(self) -> dict[str, Any]:
        named = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in STORED_APART}
        return {name: _plain(value) for name, value in named.items() if value is not None}


FitResult = Measurement = Result


def load_result(path: storage.PathLike) -> Result:
    """Open a result that `Result.save` wrote. It needs none of the plugins that made it."""
    dataset, metadata = storage.load(path, KIND, migrations.RESULT)
    others = {}
    for number in sorted({int(m[1]) for name in dataset if (m := OTHER.fullmatch(str(name)))}):
        prefix = f"other{number}_"
        other = dataset[[name for name in dataset if str(name).startswith(prefix)]]
        dataset = dataset.drop_vars(list(other.variables))
        names = {name: str(name).removeprefix(prefix) for name in {*other.variables, *other.dims}}
        others[number] = other.rename(names)
    sampled = [name for name in dataset if dataset[name].dims == ("sample",)]
    spectrum = dataset.drop_vars(sampled).assign_attrs(metadata.pop("marks"))
    spectrum = spectrum.rename({name: str(name).removeprefix(SPECTRUM_PREFIX) for name in spectrum})
    metadata["remarks"] = [Remark(**stored) for stored in metadata["remarks"]]
    return Result(posterior=dataset[sampled], spectrum=spectrum, other_spectra=others, **metadata)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value if isinstance(value, str | int | float | None) else repr(value)
