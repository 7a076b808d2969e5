"""`lyakit.rank_models`: which geometry, as an outflow or an inflow, do the data favour?"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray as xr

from lyakit._support.arguments import checks_types
from lyakit._support.cluster import Cluster
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.parallel import resolve_seed
from lyakit._support.progress import progress_of
from lyakit.catalogues.columns import FILE
from lyakit.catalogues.galaxies import for_method
from lyakit.catalogues.opening import open_catalogue, take_reading
from lyakit.inference.config import FitConfig
from lyakit.inference.fitting import Fitting
from lyakit.inference.loading import load_method
from lyakit.inference.one_galaxy import checked, job_for, members_of, result_of
from lyakit.inference.pipeline import analyse_alike
from lyakit.interfaces.geometry import Geometry
from lyakit.model.parameters import REDSHIFT
from lyakit.model.prior_choice import UserPrior
from lyakit.model.priors import EitherSign
from lyakit.registry import installed, load_geometry
from lyakit.remarks import ROUTINE_NOTES
from lyakit.results.result import Result
from lyakit.results.summary import format_remarks, format_rows, percentiles, rounded
from lyakit.spectra.many import is_many
from lyakit.spectra.readers import open_if_netcdf
from lyakit.spectra.readers.cells import is_number
from lyakit.spectra.readers.table import read_table
from lyakit.studies.sample_ranking import DOUBTS, SampleRanking, check_evidence, rank_sample


@dataclass(frozen=True, repr=False, eq=False)
class Ranking:
    """`results` has each model's fit by name, from the highest evidence down."""

    results: dict[str, Result]
    left_out: dict[str, str] = field(default_factory=dict)
    """Installed geometries that could not be used, each with the reason."""

    @property
    def best(self) -> Result:
        return next(iter(self.results.values()))

    def to_dict(self) -> dict[str, Any]:
        """Each `log_evidence` is the natural log, relative to the best model's."""
        evidence = np.array([r.diagnostics["log_evidence"] for r in self.results.values()])
        evidence -= evidence.max()
        models = [
            {
                "model": name,
                "log_evidence": float(log_evidence),
                "log_evidence_error": result.diagnostics["log_evidence_error"],
                "probability": float(np.exp(log_evidence) / np.exp(evidence).sum()),
                "chi2_red": result.chi2_red,
                "z_sys": percentiles(result.posterior["z_sys"]),
                "flags": result.flags,
            }
            for (name, result), log_evidence in zip(self.results.items(), evidence, strict=True)
        ]
        scale = self.best.diagnostics["error_scale"]
        return {
            "models": models,
            "error_scale": scale,
            "left_out": self.left_out,
            ROUTINE_NOTES: self.best.to_dict()[ROUTINE_NOTES],
            "notes": [*self.best.notes, *(f"Left out {n}: {w}" for n, w in self.left_out.items())],
            "warnings": self.best.warnings,
        }

    def __repr__(self) -> str:
        summary = self.to_dict()
        rows = [("", "ln evidence", "probability", "reduced χ²", "z_sys", "")]
        for m in summary["models"]:
            evidence = f"{m['log_evidence']:.1f} ± {m['log_evidence_error']:.2f}"
            numbers = f"{m['probability']:.3f}", f"{m['chi2_red']:.2f}", rounded(m["z_sys"])[0]
            doubts = " ".join(flag for flag in DOUBTS if flag in m["flags"])
            rows.append((m["model"], evidence, *numbers, doubts))
        about = "Probabilities take these models as equally likely. For the best:"
        return "\n".join([*format_rows(rows, "<>>>><"), "", about, *format_remarks(summary)])


@checks_types
def rank_models(
    spectrum: Any,
    z: float | None = None,
    geometries: Iterable[Any] | None = None,
    *,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    config: FitConfig | None = None,
    **settings: Any,
) -> Ranking | SampleRanking:
    """Fit each geometry, as an outflow and as an inflow, and rank them by Bayesian evidence.

    Args:
        spectrum: as for `fit`, which gives a `Ranking`; or a catalogue, as for `batch`, which
            gives a `SampleRanking`. A list of spectra alone is of one galaxy.
        geometries: by default, every installed one that fits the line alone and needs no file of
            yours.
        workers: how many processes share a catalogue.
        progress: whether to show it; by default, only for a catalogue.
        z, seed, config, settings: as for `fit` or `batch`. Each of the `priors` applies to the
            models that have its parameter.
    """
    is_sample = is_catalogue(spectrum)
    reading, cluster = take_reading(settings) if is_sample else {}, Cluster(workers)
    base, seed = FitConfig.of(config, **settings), resolve_seed(seed)
    methods, left_out = _models(base, geometries)
    first = next(iter(methods.values()))
    if is_sample:
        z = None if z is None else REDSHIFT.one(z)
        with open_catalogue(spectrum, reading, z, [base]) as rows:
            galaxies = for_method(rows, first)
            return rank_sample(methods, galaxies, seed, left_out, cluster, progress is not False)

    results, members = dict[str, Result](), members_of(spectrum)
    fits = analyse_alike(list(methods.values()), members, job_for(first, members, z, seed))
    shown = progress_of(fits, len(methods), "Fitting models", bool(progress))
    for (name, method), fitted in zip(methods.items(), shown, strict=True):
        check_evidence(method, checked(fitted))
        results[name] = result_of(method, fitted, seed, z)
    ranked = sorted(results.items(), key=lambda pair: -pair[1].diagnostics["log_evidence"])
    return Ranking(dict(ranked), left_out)


def is_catalogue(given: Any) -> bool:
    """Whether it is a path, a table, a Dataset of many spectra, or a list with paths or rows."""
    if isinstance(given, xr.Dataset):
        return is_many(given)
    if isinstance(given, list | tuple):
        return any(isinstance(entry, str | os.PathLike | dict) for entry in given)
    return isinstance(given, str | os.PathLike) or hasattr(given, "columns")


def holds_catalogue(path: Path) -> bool:
    """Whether a file holds many spectra, or is a table whose column `file` names them."""
    with suppress(LyakitError):  # Reading it as a spectrum will say what is wrong.
        if (dataset := open_if_netcdf(path)) is not None:
            with dataset:
                return is_catalogue(dataset)
        table = read_table(path, FILE)
        if heading := table.find(*FILE):  # A spectrum's flux may have such a heading too.
            return len(table.columns[heading]) > 0 and not any(
                map(is_number, table.columns[heading])
            )
    return False


def _models(
    base: FitConfig, geometries: Iterable[Any] | None
) -> tuple[dict[str, Fitting], dict[str, str]]:
    """What fits each model, by its name; and why any installed geometries are left out."""
    if geometries is None and "geometry" in base.model_fields_set:
        geometries = [base.load_geometry()]
    loaded, left_out = _installed() if geometries is None else (map(load_geometry, geometries), {})
    methods, known = {}, {"z", "z_sys"}
    for geometry in loaded:
        config = FitConfig.of(base, geometry=geometry, emulator=None, grid=None, priors={})
        names = {"z", "z_sys", *(p.name for p in _fitting(config).problems.fullest.parameters)}
        known |= names
        priors = {name: prior for name, prior in base.priors.items() if name in names}
        for label, flow in _flows(geometry, priors).items():
            methods[geometry.name + label] = _fitting(FitConfig.of(config, priors=flow | priors))
    for name in base.priors.keys() - known:
        raise unknown_name("parameter", name, known)
    if not methods:
        raise LyakitError("Name at least one geometry to rank.")
    if len({(p.geometry.needs_line, p.geometry.window) for p in methods.values()}) > 1:
        wide = " and ".join(
            sorted({p.geometry.name for p in methods.values() if p.geometry.window})
        )
        raise LyakitError(
            f"Evidences compare only on the same pixels, but {wide} fits others. Rank it apart."
        )

    return methods, left_out


def _fitting(config: FitConfig) -> Fitting:
    return cast(Fitting, load_method(config, "fit"))


def _installed() -> tuple[Iterable[Geometry], dict[str, str]]:
    """The geometries that work as they are, and why each of the others does not."""
    ready, faults = [], {}
    for name in installed().names("geometry"):
        try:
            if (geometry := load_geometry(name)).window:
                continue
            geometry.profile(
                **{p.name: p.default_prior.quantile(np.array(0.5)) for p in geometry.parameters}
            )
            ready.append(geometry)
        except LyakitError as error:
            faults[name] = str(error)
    return ready, faults


def _flows(geometry: Geometry, priors: Mapping[str, UserPrior]) -> dict[str, dict[str, UserPrior]]:
    """The bounds that make a geometry an outflow or an inflow, unless the user has chosen."""
    for p in geometry.parameters:
        if isinstance(p.default_prior, EitherSign) and p.name not in priors:
            fastest = p.default_prior.high
            return {"": {p.name: (0, fastest)}, " inflow": {p.name: (-fastest, 0)}}
    return {"": {}}
