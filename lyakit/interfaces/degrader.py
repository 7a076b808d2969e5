"""A Degrader is one step from a rest-frame profile towards what a telescope records."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit.model.parameters import Parameter


class Stage(IntEnum):
    """The order in which degraders act. In a fit, the NOISE stage acts on the data, and sets their
    errors."""

    REST_FRAME = 0
    INSTRUMENT = 1
    PIXELS = 2
    NOISE = 3


@dataclass(frozen=True)
class Batch:
    """n models on their way through the degraders. `dataclasses.replace` makes the next one.

    Attributes:
        flux: (n, k) mean flux density in each bin or, from the PIXELS stage on, in each pixel.
        edges: (k + 1,) bin edges in rest Å from line centre; of no use after the PIXELS stage.
        values: every parameter by name, `z` included, each of shape (n,).
        rng: the generator of a mock; None in a fit, where every step must be deterministic.
        error: (n, k) standard deviation of the flux, once the NOISE stage has set it. In a fit
            that stage is given the data's flux and measured noise, and its errors are used.
    """

    flux: Array
    edges: Array
    values: Values
    rng: np.random.Generator | None = None
    error: Array | None = None


class Degrader(ABC):
    """A subclass sets `name` and `stage`, and writes `prepare`."""

    name: ClassVar[str]
    stage: ClassVar[Stage]
    default_of_stage: ClassVar[bool] = False
    """Whether lyakit uses this degrader for its stage without being asked. Each stage has one such
    class, and subclasses do not inherit the claim. That of REST_FRAME is the IGM, and takes the
    option `model`. That of NOISE is used in mocks alone, and takes the option `snr`."""
    parameters: tuple[Parameter, ...] = ()
    """Numbers of its own, which are fitted along with the geometry's."""
    vectorised: ClassVar[bool] = False
    """Whether `prepare` also takes s spectra at once, as a survey's fits want. Their variables
    are then (s, pixels) and `attrs["z"]` is (s,), and a batch holds as many models for each, one
    spectrum's after another's."""

    @property
    def notes(self) -> list[str]:
        """Anything that a fit's result should tell the user of this degrader's assumptions."""
        return []

    def at_redshift(self, z: float) -> "Degrader":
        """This degrader for a line near `z`, if its parameters depend on that."""
        return self

    def for_compact_source(self) -> "Degrader":
        """This degrader for a source that may be sharper than the spectrum's `fwhm`, which is that
        of a filled slit. The line-spread function then has the parameter `lyakit.SHARPNESS`."""
        return self

    def mock_values(self, n: int, rng: np.random.Generator) -> Values:
        """Its parameters in n mocks that do not set them: by default, the priors' medians."""
        return {p.name: p.default_prior.quantile(np.full(n, 0.5)) for p in self.parameters}

    def completed(self, given: Values, rng: np.random.Generator) -> Values:
        """Its parameters in mocks that have the `given` values, `z` among them."""
        return {**self.mock_values(len(given["z"]), rng), **given}

    def forest_transmission(self, z: Array) -> Array:
        """The mean share of the light that the Lyα forest lets through at these redshifts.

        Only the default IGM is asked, to find a break and to allow for the forest's scatter.
        """
        return np.ones(np.shape(z))

    @abstractmethod
    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        """The function that degrades batches to match `spectrum`.

        `spectrum` has `fwhm`, `lower_edge` and `upper_edge` (observed Å) for each pixel, and the
        line's rough redshift in `attrs["z"]`. `attrs["filled_slit"]` is set if that `fwhm` is a
        preset's for a source that fills the slit. Do here whatever does not depend on the model.
        """
