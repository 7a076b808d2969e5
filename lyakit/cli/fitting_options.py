"""The options that say how to fit, shared by `fit`, `redshift` and `batch`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from lyakit.cli import options

Priors = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=...",
        help="Fix (log_nh=19), bound (v_exp=50:300) or give a Gaussian prior, such as a known "
        "systemic redshift (z=0.30121+-0.00004). Repeatable.",
    ),
]
Continuum = Annotated[
    Literal["auto", "present", "subtracted"], Option(help="Whether the data still hold it.")
]
Network = Annotated[
    Path | None, Option(metavar="FILE", help="From `lyakit train`, in place of the shipped one.")
]


@dataclass(frozen=True)
class Fitting:
    geometry: Annotated[str, Option(help="The gas model.")] = options.DEFAULT_GEOMETRY
    emulator: options.Emulator = None
    grid: options.Grid = None
    igm: options.Igm = "auto"
    prior: Priors = None
    continuum: Continuum = "auto"
    network: Network = None
    verify: Annotated[
        bool, Option("--verify", help="Reweight npe by the true likelihood, or else run mcmc.")
    ] = False
    option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="For the method, such as start=dnn. Repeatable."),
    ] = None

    def method_options(self) -> dict[str, Any]:
        named = {"network": self.network, "verify": self.verify}
        return {k: v for k, v in named.items() if v} | options.parse_options(self.option or [])

    def model_options(self) -> dict[str, Any]:
        """Those of `fit` that were given, with the geometry by its name and its files."""
        names = ("geometry", "emulator", "grid", "igm", "continuum")
        given = {n: getattr(self, n) for n in names if getattr(self, n) != getattr(Fitting, n)}
        return given | ({"priors": options.parse_priors(self.prior)} if self.prior else {})

    def fit_options(self) -> dict[str, Any]:
        """The same, as `fit` takes them."""
        given = self.model_options()
        if files := {name: given.pop(name) for name in given.keys() & {"emulator", "grid"}}:
            given["geometry"] = options.geometry_of(self.geometry, **files)
        return given
