"""The parts that plugins declare to be the defaults: each stage's degrader, and a break's
geometry."""

from typing import Any

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.interfaces.degrader import Degrader, Stage
from lyakit.interfaces.geometry import Geometry
from lyakit.interfaces.window import Contents
from lyakit.registry import installed, load_degrader, load_geometry


def default_degrader(stage: Stage, **options: Any) -> Degrader:
    """The default degrader of this `stage`, made with `options`."""
    names = _default_names(stage)
    if not names:
        raise LyakitError(
            f"No plugin provides a default degrader for the stage {stage.name}."
            f"{installed().broken()}"
        )
    if len(names) > 1:
        raise LyakitError(
            f"The degraders {' and '.join(names)} both claim to be the default of the stage "
            f"{stage.name}. Remove one."
        )
    return load_degrader(names[0], **options)


def is_default(degrader: Degrader) -> bool:
    """Whether `degrader` is the default of its stage, or replaces that by having its name."""
    return degrader.name in _default_names(degrader.stage)


def forest_transmission(z: Array) -> Array:
    """The mean share of the light that the default IGM's forest lets through at these redshifts."""
    return default_degrader(Stage.REST_FRAME).forest_transmission(z)


def break_geometry() -> Geometry:
    """The geometry that describes a break, with the priors that it has in a coarse spectrum."""
    parts = [p for p in installed().parts if p.kind == "geometry"]
    for part in (p for p in parts if vars(p.factory).get("default_for_breaks")):
        return load_geometry(part.name).adapted_to(Contents(False, False, False))
    raise LyakitError(f"No plugin provides a geometry for breaks.{installed().broken()}")


def _default_names(stage: Stage) -> list[str]:
    degraders = (part.factory for part in installed().parts if part.kind == "degrader")
    # A subclass of a default degrader does not inherit the claim.
    defaults = (degrader for degrader in degraders if vars(degrader).get("default_of_stage"))
    return sorted({degrader.name for degrader in defaults if degrader.stage == stage})
