"""The options that make a `FitConfig`, shared by `fit`, `redshift`, `rank` and `batch`."""

import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import lyakit
from lyakit.cli import options
from lyakit.cli.reading import ReadOptions

Network = Annotated[
    Path | None, Option(metavar="FILE", help="From `lyakit train`, in place of the shipped one.")
]
HoldsContinuum = Annotated[
    Literal["auto", "present", "subtracted"], Option(help="Whether the data still hold it.")
]
FLUX = "FLUX[+-ERROR]"
HalphaFlux = Annotated[
    str | None,
    Option(metavar=FLUX, help="For f_esc: as observed, in erg/s/cm2, such as 1e-14+-1e-15."),
]
HbetaFlux = Annotated[str | None, Option(metavar=FLUX, help="The same, of Hβ.")]
Ebv = Annotated[str | None, Option(metavar="MAG[+-ERROR]", help="For f_esc: the nebular E(B-V).")]
MUv = Annotated[
    str | None,
    Option(metavar="MAG[+-ERROR]", help="For ew: the absolute AB magnitude at rest 1500 Å."),
]
Beta = Annotated[
    str | None,
    Option(metavar="SLOPE[+-ERROR]", help="With --m-uv: the UV slope.  [default: -2+-0.5]"),
]


@dataclass(frozen=True)
class FitOptions:
    geometry: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The gas model. Any part takes options as NAME:key=value,key=value.  "
            f"[default: {options.DEFAULT_GEOMETRY}; `rank` takes several, and by default all]",
        ),
    ] = None
    emulator: options.Emulator = None
    grid: options.Grid = None
    igm: options.Igm = "auto"
    degrader: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further one, whose parameters are fitted. Repeatable."),
    ] = None
    misfit: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Of its flux, by which a line departs from the model; 0 for a mock.  "
            "[default: that of real galaxies]",
        ),
    ] = None
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=...",
            help="Fix (log_nh=19), bound (v_exp=50:300) or give a Gaussian prior, such as a known "
            "systemic redshift (z=0.30121+-0.00004). Repeatable.",
        ),
    ] = None
    default_priors: Annotated[
        Literal["auto", "galaxies", "flat"],
        Option(help="For the other parameters. auto is flat if the misfit is 0."),
    ] = "auto"
    continuum: HoldsContinuum = "auto"
    halpha_flux: HalphaFlux = None
    hbeta_flux: HbetaFlux = None
    ebv: Ebv = None
    m_uv: MUv = None
    beta: Beta = None
    network: Network = None
    verify: Annotated[
        bool, Option("--verify", help="Reweight npe by the true likelihood, or else run mcmc.")
    ] = False
    option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="For the method, such as start=dnn. Repeatable."),
    ] = None

    def config(self, method: str, reading: ReadOptions, **switches: bool) -> "lyakit.FitConfig":
        """With only the settings that were given. `switches` are further options of the method."""
        plain = "emulator", "grid", "misfit", "default_priors", "continuum", "network"
        given = {n: getattr(self, n) for n in plain if getattr(self, n) != getattr(FitOptions, n)}
        measured = "halpha_flux", "hbeta_flux", "ebv", "m_uv", "beta"
        given |= options.parse_measured(**{name: getattr(self, name) for name in measured})
        for position, geometry in enumerate(self.geometry or []):
            if position:
                raise lyakit.LyakitError("Give one --geometry. `lyakit rank` compares several.")
            given["geometry"] = options.parse_part(geometry)
        switched = {name: True for name, on in (switches | {"verify": self.verify}).items() if on}
        return lyakit.FitConfig.of(
            method=options.parse_part(method),
            options=switched | options.parse_options(self.option or []),
            igm=options.parse_part(self.igm),
            degraders=list(map(options.parse_part, self.degrader or [])),
            priors=options.parse_priors(self.prior or []),
            **given | reading.masking(),
        )

    def to_rank(self) -> "tuple[FitOptions, list[lyakit.Geometry] | None]":
        """The other options, and the named geometries, each given the files that it takes."""
        from lyakit.registry import installed, split_part

        def takes(composition: str, option: str) -> bool:
            first = installed().find("geometry", composition.partition("+")[0].strip())
            return option in inspect.signature(first).parameters

        parts = [split_part(options.parse_part(text)) for text in self.geometry or []]
        for file in (file for file in ("emulator", "grid") if getattr(self, file)):
            takers = [settings for name, settings in parts if takes(name, file)]
            if not takers:
                raise lyakit.LyakitError(
                    f"With --{file}, name the geometries to rank, among them one that takes it."
                )
            for settings in takers:
                settings.setdefault(file, getattr(self, file))
        geometries: Any = list(map(lyakit.load_geometry, parts)) or None
        return replace(self, geometry=None, emulator=None, grid=None), geometries
