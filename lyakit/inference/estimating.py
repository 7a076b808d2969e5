"""A redshift estimator as a method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lyakit._support.errors import LyakitError
from lyakit.finding.candidates import NotLyaError
from lyakit.finding.galaxies import FoundGalaxies, around_lines, one_by_one
from lyakit.finding.members import Member
from lyakit.finding.other_lines import by_other_lines
from lyakit.finding.whole import WholeSpectrum
from lyakit.finding.windows import Galaxies
from lyakit.inference.config import FitConfig
from lyakit.inference.method import Job, Method, remarks_on, statistics_of
from lyakit.inference.other_lines import diagnostics_of, redshift_of
from lyakit.inference.systemic import joined_with_lines
from lyakit.interfaces.estimator import RedshiftEstimator
from lyakit.interfaces.samples import Samples
from lyakit.results.galaxies import Outcome, Results
from lyakit.results.quantity import Quantity

AT_ONCE = 4096
QUANTILES = 1000
"""Of a redshift that comes from the other lines alone."""
FEWEST_IN_BLOCK = 32
"""Even an estimator that takes one spectrum at a time is too quick for a task of one."""


class Estimating(Method):
    command, purpose = "redshift", "gives only a redshift"
    can_be_drawn = combines_spectra = False
    usual_samples = 200
    part: RedshiftEstimator

    def __init__(self, config: FitConfig, part: RedshiftEstimator) -> None:
        super().__init__(config, part)
        self.at_once = AT_ONCE if part.takes_many else 1
        self.rests_on_lya = not part.takes_whole_spectrum
        is_alone = "other_lines" in config.model_fields_set and not config.other_lines
        if part.takes_whole_spectrum and is_alone:
            raise LyakitError(f"{self.name} reads the other lines, so it cannot do without them.")
        self.block = max(self.at_once, FEWEST_IN_BLOCK)

    def find(self, members: Sequence[Member], job: Job) -> FoundGalaxies:
        mask, airglow = self.config.mask, self.config.airglow
        if self.part.takes_whole_spectrum:
            return one_by_one(
                members,
                lambda own, row: [WholeSpectrum(own[0], job.z[row], mask, airglow).everything],
            )
        adds_lines = self.part.takes_other_lines and self.config.other_lines
        found = around_lines(members, job.z, None, adds_lines, **self.searching)
        for row, error in list(found.failures.items()) if adds_lines else ():
            # A guess that has led to another line is wrong, and its user should hear of that.
            is_misled = isinstance(error, NotLyaError) and np.isfinite(job.z[row])
            if not is_misled and (
                whole := by_other_lines(members[0].select([row]), job.z[row], mask, airglow)
            ):
                found.groups.append([replace(whole, index=np.array([row]))])
                del found.failures[row]
        return found

    def run(self, galaxies: Galaxies, job: Job) -> Results:
        (lines,) = galaxies
        if lines.has_line[0] or self.part.takes_whole_spectrum:
            samples = self.part.estimate_many(lines, lambda row: job.seed_of(int(lines.index[row])))
        else:
            samples = Samples.of({"z_sys": np.full((1, QUANTILES), lines.other_lines[0].z)})
        if not np.isfinite(z := samples.values["z_sys"]).all():
            raise LyakitError(f"The estimator {self.name!r} gave no finite redshift.")
        remarks, diagnostics = remarks_on(galaxies, samples), list(samples.diagnostics)
        for row in np.flatnonzero(lines.other_lines).tolist():
            if others := redshift_of(lines, row):
                z[row] = joined_with_lines(z[row], others, remarks[row])
            diagnostics[row] = diagnostics[row] | diagnostics_of(lines.other_lines[row])
        z_sys = Quantity.of(z, {"long_name": "systemic redshift"})
        quantities = {"z_sys": z_sys.thinned(job.kept) if z.shape[1] > 1 else z_sys}
        outcomes = [
            Outcome(own, diagnostics=about) for own, about in zip(remarks, diagnostics, strict=True)
        ]
        return Results(lines.index, outcomes, quantities, statistics_of(lines))
