"""A RedshiftEstimator gives the systemic redshift alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import xarray as xr

import lyakit
from lyakit._support.arrays import Array, groups_of
from lyakit._support.errors import LyakitError
from lyakit._support.storage import PathLike
from lyakit.interfaces.samples import Samples

if TYPE_CHECKING:
    from lyakit.finding.windows import LineWindows


class RedshiftEstimator(ABC):
    """A subclass sets `name` and writes `estimate`. Its constructor's arguments are its options."""

    name: ClassVar[str]
    takes_many: ClassVar[bool] = False
    takes_whole_spectrum: ClassVar[bool] = False
    """If so, no line is sought first. `estimate` is given every good pixel, with the guess or NaN
    in `attrs["z"]`, and the redshifts to search in `attrs["z_range"]`."""
    takes_other_lines: ClassVar[bool] = False
    """If so, its draws are weighed against the redshift of the spectrum's other lines, which stands
    alone where there is no Lyα."""

    @abstractmethod
    def estimate(self, spectra: xr.Dataset) -> xr.DataArray:
        """The systemic redshift: one value, or draws along `sample` that show its uncertainty.

        Its attributes may hold `notes`, and `warnings`: each flag with its explanation.

        Args:
            spectra: the good pixels around the line, as `flux` and `error` on `wavelength`, with
                the redshift of the line's peak in `attrs["z"]`, and a seed in `attrs["seed"]`.
        """

    def estimate_many(self, lines: "LineWindows", seed_of: Callable[[int], int]) -> Samples:
        """`estimate` for each line, as the value `z_sys`. `seed_of` gives the seed of a row."""
        found = []
        for row in range(len(lines)):
            z = self.estimate(lines.to_dataset(row).assign_attrs(seed=seed_of(row)))
            if not (isinstance(z, xr.DataArray) and z.dims in ((), ("sample",))):
                raise LyakitError(
                    f"The estimator {self.name!r} must return an xarray DataArray of one redshift, "
                    "or of draws on the dimension 'sample'."
                )
            found.append(xr.Dataset({"z_sys": ("sample", z.values.ravel())}, attrs=z.attrs))
        return Samples.from_datasets(found, self.name)


class VectorisedEstimator(RedshiftEstimator):
    """One that takes thousands of lines at once. A subclass writes `estimate_lines`."""

    takes_many = True

    @abstractmethod
    def estimate_lines(self, lines: "LineWindows") -> Array:
        """A redshift for each line, (n,); or evenly spaced quantiles of it, (n, samples)."""

    def remarks(self, lines: "LineWindows") -> dict[str, Any]:
        """The `notes` and `warnings` of these lines, which are alike in redshift and resolution."""
        return {}

    def estimate(self, spectra: xr.Dataset) -> xr.DataArray:
        lines = lyakit.LineWindows.of(spectra)
        z = self.estimate_lines(lines)[0]
        return xr.DataArray(z, dims=["sample"] * z.ndim, attrs=self.remarks(lines))

    def estimate_many(self, lines: "LineWindows", seed_of: Callable[[int], int]) -> Samples:
        z, count = self.estimate_lines(lines).reshape(len(lines), -1), len(lines)
        # Rows share their remarks: with a container for each, collecting garbage slows a survey.
        samples = Samples({"z_sys": z}, [{}] * count, [[]] * count, [{}] * count)
        kinds = np.floor(4 * lines.z) + 1j * np.nan_to_num(
            np.rint(8 * np.log(lines.resolving_power))
        )
        for rows in groups_of(kinds.tolist()):
            remarks = self.remarks(lines[rows[:1]])
            flags, notes = remarks.get("warnings", {}), remarks.get("notes", [])
            for row in rows.tolist():
                samples.warnings[row], samples.notes[row] = flags, notes
        return samples


class TrainableEstimator(VectorisedEstimator):
    """One that learns from galaxies of known redshift. It takes a saved file as `network`."""

    @abstractmethod
    def choose(self, brightness: Array, seed: int) -> Array:
        """The indices of the galaxies to train on, given the luminosity of each."""

    @abstractmethod
    def train(self, lines: Sequence["LineWindows"], z_sys: Array, seed: int) -> None:
        """Learn from groups of lines. `z_sys` has the redshift of each, in the same order."""

    @abstractmethod
    def save(self, path: PathLike, overwrite: bool = False) -> None: ...
