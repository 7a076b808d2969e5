"""A method of a study: how to fit, and what tables call it."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from lyakit.inference.config import FitConfig
from lyakit.inference.loading import METHODS
from lyakit.registry import kind_of, split_part


class Entrant(FitConfig):
    """The settings of `fit`, in which `name` stands for `method`. A fitter or an estimator alone
    will do, and so will a `FitConfig`. Methods are compared on Lyα alone, unless `other_lines` is
    set.

    Attributes:
        limit: how many of the spectra it is given, if it is too slow for all.
    """

    other_lines: bool = False
    name: Any = None
    label: str | None = None
    limit: int | None = Field(None, ge=1)

    @model_validator(mode="wrap")
    @classmethod
    def _named(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if isinstance(given, FitConfig):
            given = {name: getattr(given, name) for name in given.model_fields_set}
        given = dict(given) if isinstance(given, Mapping) else {"name": given}
        if "name" in given and given.setdefault("method", given["name"]) is not given["name"]:
            raise ValueError("give name or method, not both: they mean the same")
        return validate({key: value for key, value in given.items() if key != "name"})

    @property
    def title(self) -> str:
        method, geometry = _name_of(self.method), _name_of(self.geometry)
        is_usual = geometry == Entrant.model_fields["geometry"].default
        return self.label or (method if is_usual else f"{method}, {geometry}")

    def on_mocks(self) -> Self:
        """The model is exact for a mock, so a fitter allows for no misfit unless it is told to."""
        if (
            "misfit" in self.model_fields_set
            or "misfit" not in METHODS[kind_of(self.method, list(METHODS))].settings
        ):
            return self
        return self.model_copy(update={"misfit": 0.0})


def _name_of(part: Any) -> str:
    part = split_part(part)[0]
    return str(getattr(part, "name", part))
