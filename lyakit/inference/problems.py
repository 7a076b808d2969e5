"""Each galaxy's model and priors, from the settings of a fit and what its windows show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor

from lyakit._support.errors import LyakitError
from lyakit.finding.sharpness import sharpness_prior
from lyakit.finding.windows import Galaxies
from lyakit.inference.config import FitConfig
from lyakit.inference.other_lines import redshift_of
from lyakit.interfaces.fitter import Fitter
from lyakit.interfaces.window import Contents
from lyakit.model.forward import Model
from lyakit.model.parameters import SHARPNESS
from lyakit.model.prior_choice import (
    RedshiftPrior,
    expected_redshift,
    gas_priors,
    redshift_prior,
    user_priors,
)
from lyakit.model.priors import Fixed, Prior, Uniform
from lyakit.registry import load_degrader

HIGHEST_Z = 9.0
EVERYTHING = Contents(has_line=True, is_resolved=True, has_milky_way=True)
"""At so high a redshift, and with these contents, a model has every parameter that it ever has."""


@dataclass(frozen=True)
class Problem:
    """What is fitted to one galaxy. `priors` has `z`, and `on_z` says where that came from."""

    model: Model
    priors: dict[str, Prior]
    on_z: RedshiftPrior


class Problems:
    """Galaxies at nearly one redshift share a model, and equal priors are one object.

    Attributes:
        fullest: the model that has every parameter.
        allows_igm: whether the fitter can allow for the IGM.
    """

    def __init__(self, config: FitConfig, fitter: Fitter) -> None:
        self.geometry = config.load_geometry()
        self.allows_igm = fitter.allows_igm(self.geometry)
        self._config, self._fitter = config, fitter
        self._degraders = [load_degrader(degrader) for degrader in config.degraders]
        self._shared: dict[tuple[int, Contents, bool], tuple[Model, dict[str, Prior]]] = {}
        self.fullest = self._assemble(HIGHEST_Z, EVERYTHING, is_compact=True)

    def of(
        self,
        windows: Galaxies,
        given: Sequence[Prior | None],
        population: Mapping[str, Prior] | None = None,
    ) -> list[Problem]:
        """`given` has the user's prior on each galaxy's redshift. `population` is a `Job`'s."""
        problems, galaxies = [], self._config.expects_galaxies and population is None
        lines, is_compact = windows[0], any(one.has_filled_slit for one in windows)
        columns = lines.z, lines.z_range, lines.element
        rows = zip(given, *(column.tolist() for column in columns), strict=True)
        for row, (prior, z, z_range, element) in enumerate(rows):
            expected: Prior = Uniform(*z_range)  # No peak says where systemic is.
            if self.geometry.needs_line:
                expected = expected_redshift(z, element, z_range)
            others = redshift_of(lines, row)
            on_z = redshift_prior(z, expected, prior, galaxies, others and others.prior)
            model, gas = self.at(z, lines.contents(row), is_compact)
            gas = self._replaced(gas, population) if population else gas
            priors = {"z": on_z.used, **gas}
            if SHARPNESS.name in gas.keys() - self._config.priors.keys():
                mode = lines.other_lines[row]
                priors |= {SHARPNESS.name: sharpness_prior(mode)} if mode and mode.sharpness else {}
            if isinstance(on_z.used, Fixed) and all(isinstance(p, Fixed) for p in gas.values()):
                raise LyakitError("Every parameter is fixed, so there is nothing to fit.")
            problems.append(Problem(model, priors, on_z))
        return problems

    def at(
        self, z: float, contents: Contents = EVERYTHING, is_compact: bool = True
    ) -> tuple[Model, dict[str, Prior]]:
        """The model of a galaxy at about `z`, and the priors on all but its redshift."""
        key = max(floor(100 * z + 1e-9), 0), contents, is_compact
        if key not in self._shared:
            model = self._assemble(key[0] / 100, contents, is_compact)
            self._shared[key] = model, self._priors_of(model)
        return self._shared[key]

    def _replaced(self, gas: dict[str, Prior], others: Mapping[str, Prior]) -> dict[str, Prior]:
        """A parameter that is fixed for only some galaxies, such as the width of a line that they
        lack, stays fixed."""
        fullest = self.at(HIGHEST_Z)[1]
        lacking = {n for n, p in gas.items() if isinstance(p, Fixed) and p != fullest.get(n)}
        return gas | {name: others[name] for name in (gas.keys() & others.keys()) - lacking}

    def _priors_of(self, model: Model) -> dict[str, Prior]:
        # Only some of a catalogue's galaxies have a foreground, or a preset for a filled slit.
        absent = {p.name for one in self.fullest.geometry.foreground for p in one.parameters}
        absent = (absent | {SHARPNESS.name}) - {p.name for p in model.parameters}
        given = {name: prior for name, prior in self._config.priors.items() if name not in absent}
        priors = gas_priors(model, user_priors(model, given), self._config.expects_galaxies)
        first = next((earlier for _, earlier in self._shared.values()), {})
        return {name: first[name] if first.get(name) == p else p for name, p in priors.items()}

    def _assemble(self, z: float, contents: Contents, is_compact: bool) -> Model:
        """The model, less any default IGM that the fitter cannot allow for."""
        config, geometry = self._config, self.geometry.adapted_to(contents)
        model = Model.assemble(
            geometry, z, config.igm, self._degraders, config.continuum, config.misfit
        )
        model = model.for_compact_source() if is_compact else model
        if model.igm is None or self.allows_igm:
            return model
        if not (isinstance(config.igm, str) and config.igm == "auto"):
            raise LyakitError(
                f"{self._fitter.name} cannot allow for the IGM here. Use mcmc, or --igm none."
            )
        return model.without_igm()
