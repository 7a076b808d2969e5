"""The files that each kind of study writes, so that its folder is checked before the work."""

from pathlib import Path
from typing import Any

from lyakit._support import storage

PAGE = ("report.html", "figures.pdf")
TABLES = ("answers", "accuracy", "cost", "agreement", "correlations")
SURVEY_FIGURES = (
    *("stacks", "errors", "learning", "importance", "damping"),
    *("correlation", "monopole", "quadrupole", "convergence"),
)
FILES = {
    "comparison": ("compare.nc", *(f"{name}.csv" for name in TABLES), *PAGE),
    "benchmark": ("benchmark.nc", "benchmark.csv", *PAGE),
    "diagnosis": ("diagnosis.nc", "validation.png", "importance.png", "coverage.png"),
    "survey": (
        *("survey.nc", "summary.json", "table.csv"),
        *(f"{name}.{suffix}" for name in SURVEY_FIGURES for suffix in ("png", "pdf")),
    ),
}
"""The first of each is written first, and marks the others as lyakit's own."""


def study_folder(
    output: storage.PathLike | None, kind: str, overwrite: bool, inputs: Any
) -> Path | None:
    if output is None:
        return None
    return storage.output_folder(output, FILES[kind], kind, overwrite, inputs)
