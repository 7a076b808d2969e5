"""One description of a fit, behind `fit`, `rank`, `redshift`, `batch`, studies and commands."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from lyakit._support.config import InputFile
from lyakit._support.errors import LyakitError
from lyakit.inference.covariance import MISFIT
from lyakit.measuring.escape import MOST_EBV, Balmer
from lyakit.measuring.photometry import Photometry
from lyakit.model.forward import Continuum
from lyakit.model.geometry_choice import UsesGeometry
from lyakit.model.priors import Gaussian, rebuild_prior
from lyakit.registry import split_part
from lyakit.spectra.masking import checked_ranges
from lyakit.spectra.resolution import LINE_SPREAD


def _as_list(given: Any) -> list[Any]:
    is_one = isinstance(given, str) or split_part(given)[0] is not given
    return [given] if is_one or not hasattr(given, "__iter__") else list(given)


Parts = Annotated[list[Any], BeforeValidator(_as_list)]
"""Several parts, or one."""
MEASUREMENTS = "halpha_flux", "hbeta_flux", "ebv", "m_uv", "beta"
"""The settings that come from other data, each of which may have an `_error`."""


class FitConfig(UsesGeometry, Balmer, Photometry):
    """How to fit. Each part is a name, a pair `(name, options)`, a class or an instance.

    Attributes:
        method: a fitter or, where only the redshift is wanted, an estimator.
        options: for the method. In a call, any argument that is no setting goes here.
        network: a file from `lyakit train`, for a method that is a network.
        geometry: the gas model; with its `emulator` or `grid` file, if it takes one.
        igm: "auto" allows for the intergalactic medium from z = 2 up, "mean" at any redshift, and
            "none" never. Or a file of your own transmission curves, or a degrader.
        degraders: further ones, whose parameters are fitted too.
        misfit: the share of its flux by which a real line departs from the model. The default is
            measured on real galaxies; 0 takes the model as exact, as it is for a mock.
        priors: by parameter, a number to fix it, a (low, high) pair to bound it, a `Prior` such as
            `Gaussian(mean, sigma)`, or a SciPy distribution. A known systemic redshift goes here,
            as "z".
        default_priors: for the rest. "galaxies" expects the peak to lie as far to the red, and an
            inflow to be as rare, as in real galaxies. "flat" does not. "auto" is "flat" when
            `misfit` is 0.
        continuum: whether the data still hold their continuum; "auto" weighs both.
        mask: (low, high) ranges to leave out, in observed vacuum Å.
        airglow: whether to mask geocoronal lines; by default, in all but mocks and rest-frame
            spectra.
        other_lines: whether the spectrum's other lines inform the result. If not, it rests on Lyα
            or its break alone, and a line that looks like another is flagged and not refused.
        ebv_mw: the Milky Way's E(B-V), for which the spectra and the Balmer fluxes are corrected.
        halpha_flux, hbeta_flux, ebv: for the escape fraction: observed Balmer fluxes in erg/s/cm²,
            and the nebular E(B-V). Each may have its `_error`.
        m_uv, beta: for the continuum that the equivalent width refers to: the absolute AB magnitude
            at rest 1500 Å, and the slope of f_λ ∝ λ^β. Each may have its `_error`.
    """

    method: Any = "mcmc"
    options: dict[str, Any] = Field({})
    network: InputFile | None = None
    igm: Any = "auto"
    degraders: Parts = Field([])
    misfit: float = Field(MISFIT, ge=0, le=1)
    priors: dict[str, Any] = Field({})
    default_priors: Literal["auto", "galaxies", "flat"] = "auto"
    continuum: Continuum = "auto"
    mask: Annotated[list[tuple[float, float]], BeforeValidator(checked_ranges)] = Field([])
    airglow: bool | None = None
    other_lines: bool = True
    ebv_mw: float | None = Field(None, ge=0, le=MOST_EBV)

    @field_validator("priors", mode="before")
    @classmethod
    def _from_tables(cls, priors: Any) -> Any:
        """A study file gives a Gaussian as a table, and a stored result gives any prior so."""
        if not isinstance(priors, Mapping | None):
            raise ValueError("give a dictionary, with a prior for each parameter's name")
        priors = dict(priors or {})
        for name, table in ((n, p) for n, p in priors.items() if isinstance(p, dict)):
            if "kind" not in table and table.keys() != {"mean", "sigma"}:
                raise ValueError("a prior is a number, [low, high] or {mean = ..., sigma = ...}")
            priors[name] = rebuild_prior(table) if "kind" in table else Gaussian(**table)
        return priors

    @classmethod
    def of(cls, base: "FitConfig | None" = None, /, **settings: Any) -> Self:
        """`base` with these settings in its place. Any that is unknown is the method's option."""
        for name in settings.keys() & LINE_SPREAD:
            raise LyakitError(
                f"{name} belongs to the spectrum: give it to read_spectrum or make_spectrum."
            )
        given = {name: getattr(base, name) for name in base.model_fields_set} if base else {}
        options = {
            name: settings.pop(name) for name in list(settings) if name not in cls.model_fields
        }
        if not isinstance(stated := settings.get("options", {}), Mapping):
            raise LyakitError("options must be a dictionary of the method's options.")
        options = {**given.get("options", {}), **stated, **options}
        return cls.read(given | settings | ({"options": options} if options else {}))

    def check_used(self, columns: Collection[str] = ()) -> None:
        """Refuse a setting that could change no result, given these `columns` of a catalogue."""
        for name in MEASUREMENTS:
            if getattr(self, f"{name}_error") and getattr(self, name) is None:
                raise LyakitError(f"{name}_error is the error of {name}, so give that too.")
        finds_lines = self.other_lines and self.method != "measure"
        has_line = (
            self.has_line or finds_lines or "halpha_flux" in columns or "hbeta_flux" in columns
        )
        if self.ebv is not None and not has_line:
            raise LyakitError(
                "ebv corrects a Balmer line for dust, so give --halpha-flux or --hbeta-flux too."
            )
        if self.beta is not None and self.m_uv is None and "m_uv" not in columns:
            raise LyakitError("beta carries the continuum from 1500 Å to Lyα, so give --m-uv too.")

    @property
    def method_options(self) -> dict[str, Any]:
        return self.options | ({"network": self.network} if self.network else {})

    @property
    def expects_galaxies(self) -> bool:
        return self.misfit > 0 if self.default_priors == "auto" else self.default_priors != "flat"
