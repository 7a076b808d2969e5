"""What a fitter or an estimator gives for many lines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError


@dataclass(frozen=True)
class Samples:
    """Equally weighted samples for n lines, in a random order.

    Attributes:
        values: by parameter, each of shape (n, samples).
        warnings: for each line, its flags with their explanations.
        notes: for each line, anything that the user should know of what was assumed.
        diagnostics: for each line, as `Fitter.fit` describes them.
    """

    values: dict[str, Array]
    warnings: list[dict[str, str]]
    notes: list[list[str]]
    diagnostics: list[dict[str, Any]]

    @classmethod
    def of(cls, values: dict[str, Array]) -> "Samples":
        """With no remarks yet."""
        rows = range(len(next(iter(values.values()))))
        return cls(values, [{} for _ in rows], [[] for _ in rows], [{} for _ in rows])

    @classmethod
    def from_datasets(cls, datasets: Sequence[xr.Dataset], method: str) -> "Samples":
        """From what `Fitter.fit` gave for each line."""
        if not all(isinstance(dataset, xr.Dataset) for dataset in datasets):
            raise LyakitError(f"The fitter {method!r} must return an xarray Dataset.")
        count = max(dataset.sizes.get("sample", 0) for dataset in datasets)
        names = [n for n, v in datasets[0].variables.items() if v.dims == ("sample",) and v.size]
        values = {str(n): np.array([np.resize(fit[n], count) for fit in datasets]) for n in names}
        attrs = [dict(dataset.attrs) for dataset in datasets]
        raised = f"Raised by {method}."
        warnings = [
            dict.fromkeys(a.pop("flags", []), raised) | a.pop("warnings", {}) for a in attrs
        ]
        return cls(values, warnings, [list(a.pop("notes", [])) for a in attrs], attrs)

    def to_dataset(self, row: int = 0) -> xr.Dataset:
        """One line's, as `Fitter.fit` returns them."""
        attrs = {"warnings": self.warnings[row], "notes": self.notes[row], **self.diagnostics[row]}
        return xr.Dataset({n: ("sample", x[row]) for n, x in self.values.items()}, attrs=attrs)

    def checked(self, names: Iterable[str], count: int, fitter: str) -> dict[str, Array]:
        """Those of these `names` for `count` lines, with a fault in the plugin reported."""
        for name in names:
            if np.shape(self.values.get(name, ()))[:-1] != (count,):
                raise LyakitError(
                    f"The fitter {fitter!r} gave no {name} along the dimension 'sample'."
                )
            if not np.isfinite(self.values[name]).all():
                raise LyakitError(f"The fitter {fitter!r} gave NaN or infinite values of {name}.")
        return {name: np.asarray(self.values[name], float) for name in names}
