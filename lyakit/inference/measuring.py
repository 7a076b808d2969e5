"""`measure` as a method."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
from scipy.special import ndtri

from lyakit._support.arrays import Array, even_shares
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.galaxies import FoundGalaxies, around_lines
from lyakit.finding.members import Member
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.inference.method import FOR_ANY_METHOD, Job, Method, remarks_on, statistics_of
from lyakit.measuring.escape import Balmer
from lyakit.measuring.measurer import Measurer
from lyakit.measuring.photometry import Photometry
from lyakit.measuring.table import SAMPLES, MeasuredTable
from lyakit.model.prior_choice import rounding_step
from lyakit.model.priors import Fixed
from lyakit.remarks import Remarks, add_remark
from lyakit.results.galaxies import Outcome, Results
from lyakit.spectra.resolution import FILLED_SLIT

NOTICEABLE = 10.0
"""km/s of error from the rounding of a redshift."""


class Measuring(Method):
    command, purpose = "measure", "fits no model, and gives no redshift"
    settings = (
        *FOR_ANY_METHOD,
        "priors",
        "continuum",
        *Balmer.model_fields,
        *Photometry.model_fields,
    )
    takes_z_as_systemic = True
    at_once = block = 512
    usual_samples = 50
    part: Measurer

    def find(self, members: Sequence[Member], job: Job) -> FoundGalaxies:
        # Only there do they change a measurement: they give the sharpness, and place the break.
        adds_lines = self.config.other_lines and any(
            FILLED_SLIT in one.origin.attrs for one in members
        )
        options = {"forced": True, "surroundings": self.part.reach, **self.searching}
        return around_lines(members, job.z, None, adds_lines, **options)

    def kinds(self, lines: LineWindows) -> Sequence[Hashable]:
        return list(zip(lines.is_forced.tolist(), lines.in_cgs.tolist(), strict=True))

    def run(self, galaxies: Galaxies, job: Job) -> Results:
        lines, remarks = galaxies[0], remarks_on(galaxies)
        z_sys = self._systemic_redshifts(lines, job, remarks)
        balmer = [known.balmer for known in job.known_of(lines)]
        photometry = [known.photometry for known in job.known_of(lines)]
        table = MeasuredTable(
            galaxies, z_sys, self.part, self.config.continuum, photometry, remarks
        )
        measured = table.measure(job.seeds_of(lines), balmer)
        quantities = {name: quantity.thinned(job.kept) for name, quantity in measured.items()}
        outcomes = [
            Outcome(own, details=partial(table.details, row)) for row, own in enumerate(remarks)
        ]
        return Results(lines.index, outcomes, quantities, statistics_of(lines))

    def _systemic_redshifts(self, lines: LineWindows, job: Job, remarks: Remarks) -> Array:
        """(n, SAMPLES), from a prior, or else from the `z` that was given; NaN for neither."""
        z_sys = np.repeat(job.z[lines.index, None], SAMPLES, axis=1)
        errors = np.full(len(lines), self.part.z_error, float)
        for row, known in enumerate(job.known_of(lines)):
            if known.z:
                z_sys[row] = known.z.quantile(even_shares(SAMPLES))
            if known.z_error is not None:
                errors[row] = known.z_error
            # A prior is whole, unless it is a catalogue's number that came with no error.
            if known.z and (known.z is self.known.z or not isinstance(known.z, Fixed)):
                errors[row] = 0
        z, may_be_rounded = z_sys[:, 0], np.isnan(errors) & (not lines.has_exact_z)
        rounding = np.where(may_be_rounded, rounding_step(z) / np.sqrt(12), 0)
        speed = SPEED_OF_LIGHT * rounding / (1 + z)
        add_remark(
            remarks, (speed > NOTICEABLE) & ~lines.is_forced, "z_sys.rounded", z=z, error=speed
        )
        errors = np.nan_to_num(errors) + rounding
        return np.asarray(z_sys + errors[:, None] * ndtri(even_shares(SAMPLES)))
