"""The one kind of method. A fitter, an estimator and `measure` are each run through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, ClassVar

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.finding.galaxies import FoundGalaxies, around_lines
from lyakit.finding.members import Member
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.inference.config import FitConfig
from lyakit.interfaces.samples import Samples
from lyakit.measuring.escape import Balmer
from lyakit.measuring.photometry import Photometry
from lyakit.model.parameters import Parameter
from lyakit.model.prior_choice import user_priors
from lyakit.model.priors import Prior
from lyakit.remarks import Remarks, worded
from lyakit.results.galaxies import Results

SEARCHING = {"mask", "airglow", "other_lines"}
FOR_ANY_METHOD = "method", "options", "network", "ebv_mw", *SEARCHING
"""The settings of a `FitConfig` that every method takes."""
RESAMPLES, FEW_RESAMPLES = 200, 30
"""How many of a stack's bootstrap resamples a quick method takes, and a slow one."""


@dataclass(frozen=True)
class Known:
    """What is known of one galaxy, by its catalogue or else by the `FitConfig`.

    Attributes:
        z: a prior on its systemic redshift.
        z_error: the stated error of a redshift that `measure` takes for the systemic one.
        ebv_mw: the Milky Way's E(B-V) towards it.
    """

    z: Prior | None
    balmer: Balmer
    photometry: Photometry
    z_error: float | None = None
    ebv_mw: float = 0.0


@dataclass(frozen=True)
class Job:
    """What comes with some galaxies' spectra. Each has its entry at the `index` of its windows.

    Attributes:
        z: the redshifts that were given; NaN where there is none.
        kept: how many samples to keep of each quantity; by default all.
        masks_spikes: whether pixels that only a model shows to be spikes are left out.
        checks_redshifts: whether a poor fit at a known redshift is tried again without it.
        population: if the galaxies are fitted again for one, its priors. They replace those of the
            settings, and no peak is then expected to lie to the red of systemic.
    """

    z: Array
    known: Sequence[Known]
    seed_of: Callable[[int], int]
    kept: int | None = None
    masks_spikes: bool = True
    checks_redshifts: bool = True
    population: Mapping[str, Prior] | None = None

    def known_of(self, lines: LineWindows) -> list[Known]:
        return [self.known[position] for position in lines.index.tolist()]

    def seeds_of(self, lines: LineWindows) -> list[int]:
        return list(map(self.seed_of, lines.index.tolist()))


class Method(ABC):
    """A plugin's `part` with its settings. Making one refuses those that every galaxy would fail.

    Attributes:
        known: what the settings say of every galaxy.
        at_once: the most galaxies that it takes together.
        block: how many galaxies are worth sending to a worker together.
        usual_samples: how many a batch keeps of each quantity.
        combines_spectra: whether it takes several spectra of one galaxy.
        rests_on_lya: whether its redshifts come from Lyα, and not from other lines.
        parameters: those that a study scores, besides the redshift.
    """

    command: ClassVar[str]
    """The one that uses it on a single galaxy."""
    purpose: ClassVar[str]
    """What it does, to tell a user who has given it to another command."""
    settings: ClassVar[Sequence[str]] = FOR_ANY_METHOD
    takes_z_as_systemic: ClassVar[bool] = False
    """If not, a galaxy's `z` is only a rough guess."""
    can_be_drawn: ClassVar[bool] = True
    at_once: int
    block: int
    usual_samples: int
    combines_spectra = rests_on_lya = True
    parameters: tuple[Parameter, ...] = ()

    def __init__(self, config: FitConfig, part: Any) -> None:
        self.config, self.part, self.name = config, part, str(part.name)
        for name, field in FitConfig.model_fields.items():
            if name not in self.settings and getattr(config, name) != field.default:
                raise LyakitError(f"The method {self.name} takes no {name}; a fitter does.")
        self.known = Known(self._known_redshift(), config, config, ebv_mw=config.ebv_mw or 0.0)

    @property
    def guess(self) -> float:
        """The rough redshift of a galaxy that has none: the middle of a known one, or NaN."""
        return float(self.known.z.quantile(np.array(0.5))) if self.known.z else np.nan

    @property
    def resamples(self) -> int:
        return RESAMPLES if self.at_once > 1 else FEW_RESAMPLES

    @property
    def searching(self) -> dict[str, Any]:
        """The settings of the search."""
        return {name: getattr(self.config, name) for name in SEARCHING}

    def find(self, members: Sequence[Member], job: Job) -> FoundGalaxies:
        """The windows of the galaxies that have these spectra."""
        return around_lines(members, job.z, **self.searching)

    def kinds(self, lines: LineWindows) -> Sequence[Hashable]:
        """Something of each galaxy, in which those that are run together must agree."""
        return [None] * len(lines)

    @abstractmethod
    def run(self, galaxies: Galaxies, job: Job) -> Results: ...

    def provenance(self) -> dict[str, Any]:
        """The public settings of each of its parts, as a result records them."""
        return {"fitter": settings_of(self.part)}

    def _known_redshift(self) -> Prior | None:
        return user_priors(None, self.config.priors).get("z")


def settings_of(part: object) -> dict[str, Any]:
    """A plugin's public attributes that are plain values."""
    public = {name: value for name, value in vars(part).items() if not name.startswith("_")}
    return {name: x for name, x in public.items() if isinstance(x, str | int | float)}


def remarks_on(galaxies: Galaxies, samples: Samples | None = None) -> Remarks:
    """For each galaxy, those on its spectra, and then those that came with a plugin's `samples`."""
    columns = [lines.remarks for lines in galaxies]
    if galaxies[1:]:
        columns = [
            [[one.about(lines.number) for one in own] for own in lines.remarks]
            for lines in sorted(galaxies, key=lambda lines: lines.number)
        ]
    if samples:
        columns.append(_of_plugin(samples))
    return [[*chain(*parts)] for parts in zip(*columns, strict=True)]


def _of_plugin(samples: Samples) -> Remarks:
    """Neighbours in a survey mostly have the same flags and notes, and then share one list."""
    remarks: Remarks = []
    for (flags, notes), alike in groupby(zip(samples.warnings, samples.notes, strict=True)):
        remarks += [worded(flags, notes)] * len(list(alike))
    return remarks


def statistics_of(lines: LineWindows) -> dict[str, Array]:
    """`error_scale` is the measured noise over the stated, and `z_line` placed the window."""
    return {
        "error_scale": lines.noise.scale,
        "line_snr": lines.snr,
        "p_lya": lines.p_lya,
        "z_line": lines.z,
    }
