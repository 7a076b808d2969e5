"""A Fitter turns spectra into posterior samples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import xarray as xr

import lyakit
from lyakit.interfaces.samples import Samples
from lyakit.model.priors import Prior

if TYPE_CHECKING:
    from lyakit.finding.windows import LineWindows
    from lyakit.inference.posterior import Posterior
    from lyakit.interfaces.geometry import Geometry
    from lyakit.model.forward import Model


class Fitter(ABC):
    """A subclass sets `name` and writes `fit`. Its constructor's arguments are its options."""

    name: ClassVar[str]
    checked_draws: int = 256
    """How many samples are compared with the data, for the best model, its band and the flags."""
    fits_jointly: ClassVar[bool] = True
    """Whether `fit` takes a list of spectra, as it does if it only hands them to `Posterior`."""

    def allows_igm(self, geometry: "Geometry") -> bool:
        """If not, fits by default leave the IGM out, and are flagged where it matters."""
        return True

    @abstractmethod
    def fit(
        self, spectra: Any, model: "Model", priors: Mapping[str, Prior], seed: int
    ) -> xr.Dataset:
        """Sample the posterior. `lyakit.Posterior(spectra, model, priors)` evaluates it.

        Args:
            spectra: a Dataset of the good pixels around the line, as `flux` and `error` on
                `wavelength`. The error is the measured noise. In a joint fit, a list of those.
            model: the geometry and its degraders.
            priors: one for each of the model's parameters and for `z`.
            seed: the same seed must give the same samples.

        Returns:
            A variable for each prior, on the dimension `sample`. Its attributes may hold
            `warnings` (each flag with its explanation), `flags` (a list of flags alone), `notes`,
            and `calibrated_as`, another fitter whose posterior this is. The others are kept as the
            result's diagnostics. Ranking models needs `log_evidence` and `log_evidence_error`
            among them.
        """

    def fit_many(
        self,
        lines: "LineWindows",
        models: "Sequence[Model]",
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        """`fit` for n lines, each with its own model, priors and seed, and the same parameters.

        A fitter that writes this is given hundreds of lines at once. Each one's samples must not
        depend on the others.
        """
        fits = []
        for row, (model, row_priors, seed) in enumerate(zip(models, priors, seeds, strict=True)):
            fits.append(self.fit_posterior(lyakit.Posterior(lines[row], model, row_priors), seed))
        return Samples.from_datasets(fits, self.name)

    def fit_posterior(self, posterior: "Posterior", seed: int) -> xr.Dataset:
        """`fit`, for one galaxy whose spectra, model and priors come as a ready `Posterior`."""
        spectra = [window.to_dataset() for window in posterior.windows]
        given = spectra if len(spectra) > 1 else spectra[0]
        return self.fit(given, posterior.model, posterior.priors, seed)

    @property
    def takes_many(self) -> bool:
        return type(self).fit_many is not Fitter.fit_many


class PosteriorFitter(Fitter):
    """A fitter that is handed the ready posterior. A subclass writes `fit_posterior`."""

    @abstractmethod
    def fit_posterior(self, posterior: "Posterior", seed: int) -> xr.Dataset:
        """Sample the `posterior`, and return what `fit` does."""

    def fit(
        self, spectra: Any, model: "Model", priors: Mapping[str, Prior], seed: int
    ) -> xr.Dataset:
        return self.fit_posterior(lyakit.Posterior(spectra, model, priors), seed)
