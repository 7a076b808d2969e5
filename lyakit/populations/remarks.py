"""What a reader of a population's numbers must be told."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.bins import Bin
from lyakit.populations.baseline import Baseline
from lyakit.populations.hierarchy import Inferred, Likelihoods
from lyakit.populations.members import (
    FAILED,
    FEWEST_GALAXIES,
    FEWEST_SAMPLES,
    REDSHIFTS,
    Members,
    is_derived,
)
from lyakit.populations.refits import GOOD
from lyakit.populations.reionisation import NEUTRAL, magnitudes_of, shows_wings
from lyakit.populations.sampled import Sampled
from lyakit.populations.shape import Shape
from lyakit.populations.summaries import Question
from lyakit.populations.tables import KIND

MOST_MISFIT, FEWEST_EFFECTIVE, MOST_DISAGREEMENT = 18.0, 30.0, 5.0
"""The most `misfit` and the fewest `effective` draws of an `Inferred` that raise no flag; and the
ln evidence by which a spread may beat one shared value."""
MOST_EXTRAPOLATED, MOST_MISSING = 1 / 3, 0.05
OF_STRENGTH = "ew", "flux", "luminosity", "f_esc"
SELECTION = (
    "Selection effects are not modelled: this describes the galaxies that you gave, and not those "
    "that your survey or its fits missed."
)
BY_UV = "Where a spectrum shows no continuum, give the batch a column m_uv."
DERIVED = (
    "{} follows from the fitted parameters, and has no stored prior to take out. So their priors "
    "count once for each galaxy. Trust this only if the galaxies measure it well."
)


def flags_of(
    found: Inferred,
    posterior: xr.Dataset,
    galaxies: Likelihoods,
    diagnostics: Mapping[str, Any],
    name: str,
) -> dict[str, str]:
    """The flags of the whole sample or of one bin, with their explanations."""
    flags, wanted = {}, ["mean", "slope"] + ["spread"] * (not found.shape.shared)
    unmoved = [n for n in wanted if n in posterior and posterior[n].attrs["constraint"] == "prior"]
    if unmoved:
        flags["only_prior"] = (
            f"The galaxies say too little of {name}: the answer for its {' and '.join(unmoved)} "
            "is only the prior."
        )
    if galaxies.is_uninformative:
        return flags
    if (count := diagnostics.get("samples")) and (
        count < FEWEST_SAMPLES or found.noise > 1.5 * GOOD[1]
    ):
        effect = f"Their noise widens the errors by {np.hypot(1, found.noise) - 1:.0%}."
        if count < FEWEST_SAMPLES:
            effect = "Each posterior was guessed from its percentiles."
        flags["few_samples"] = f"Each galaxy has {count} samples, which are few for this. {effect}"
    if found.effective < FEWEST_EFFECTIVE:
        flags["unconverged"] = (
            "The population's posterior was hard to sample, so its errors are rough."
        )
    if found.misfit > MOST_MISFIT and not found.shape.shared:
        flags["poor_shape"] = (
            f"The galaxies do not follow the {found.shape.name} shape (χ² = {found.misfit:.0f} for "
            "6 degrees of freedom), so a fraction or a spread may be off."
        )
    return flags | _flag_tail(found, galaxies.percentiles.max(), name)


def flag_disagreement(log_evidence: float, name: str) -> dict[str, str]:
    """`log_evidence` is that of a spread, less that of one shared value."""
    text = (
        f"The galaxies disagree on {name} (by {log_evidence:.0f} in ln evidence), so the error of "
        "one shared value means little. Fit a mean and a spread instead."
    )
    return {"not_shared": text} if log_evidence > MOST_DISAGREEMENT else {}


def flag_sample(batch: xr.Dataset, members: Members, asked: Question, x: Array) -> dict[str, str]:
    """The flags that concern which galaxies count, and what is asked of them."""
    flags, name = {}, asked.name
    from_lya = (
        "z_sys_constraint" in batch and (batch["z_sys_constraint"][members.rows] != "prior").any()
    )
    if (name in batch and is_derived(batch, name)) or (name == "v_red" and from_lya):
        flags["prior_not_removed"] = DERIVED.format(name)
    failed = members.left_out.get(FAILED, 0)
    if "z" in batch and name in OF_STRENGTH and failed > MOST_MISSING * members.rows.size:
        flags["missing_galaxies"] = (
            f"{failed} rows could not be fitted. If they show no line, {name} is too high without "
            "them. Run the batch with --method measure, which keeps them."
        )
    measured = "ew" if name == NEUTRAL else name
    lacking = sum(members.left_out.get(f"have no {x}{measured}", 0) for x in ("", "error of "))
    if KIND in batch.attrs and lacking > MOST_MISSING * members.rows.size:
        flags["missing_galaxies"] = (
            f"{lacking} rows are left out, for want of a value with an error. If they are "
            f"non-detections, the answer is biased: give their 3σ limits as {measured}_limit."
        )
    elif measured == "ew" and lacking > MOST_MISSING * members.rows.size:
        flags["missing_galaxies"] = f"{lacking} rows have no ew, which biases the answer. {BY_UV}"
    low_limits = np.sum(members.constraints == "lower_limit")
    if name == "ew" and low_limits > members.rows.size / 3:
        flags["low_limits"] = (
            f"{low_limits} galaxies have only a lower limit on ew, so the answer rests on the "
            f"shape. {BY_UV}"
        )
    if members.likelihoods.high_limits > members.rows.size / 3:
        flags["high_limits"] = (
            f"{members.likelihoods.high_limits} limits lie above the usual detection, so the "
            "answer rests on the shape. For equivalent widths, the field takes the exponential."
        )
    if asked.against and not x.min() <= asked.at <= x.max():
        flags["extrapolated"] = (
            f"The galaxies have {asked.against} from {x.min():.4g} to {x.max():.4g}, so "
            f"the numbers at {asked.at:.4g} rest on the trend alone."
        )
    return flags


def _flag_tail(found: Inferred, highest: float, name: str) -> dict[str, str]:
    """Flag a population in the log that is so wide that much of its mean comes from values above
    any galaxy's."""
    shape = found.shape
    if not shape.log or shape.shared or highest >= 10**shape.high:
        return {}
    edges = shape.value_of(np.linspace(shape.low, shape.high, 501))
    parts = (
        np.diff(shape.below(edges, shape.parameters(np.median(found.points, axis=1)))) * edges[1:]
    )
    if not (share := parts[edges[:-1] > highest].sum() / parts.sum()) > MOST_EXTRAPOLATED:
        return {}
    return {
        "mean_extrapolated": f"{share:.0%} of the mean comes from values of {name} above that of "
        "any galaxy here, so it rests on the assumed shape. Quote a fraction"
        + ("." if shape.non_emitters else " or mean_log10.")
    }


def merged(whole: Mapping[str, str], bins: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The flags of the whole sample, and of the `bins` by label, each explained once."""
    warnings = dict(whole)
    for flag in dict.fromkeys(flag for raised in bins.values() for flag in raised):
        labels = [label for label, raised in bins.items() if flag in raised]
        where = "; ".join(labels)
        first = f"For {where}: {bins[labels[0]][flag]}"
        warnings[flag] = f"{whole[flag]} So too for {where}." if flag in whole else first
    return warnings


def notes_on_fit(
    diagnostics: Mapping[str, Any], offered: Sequence[Shape], found: Inferred
) -> list[str]:
    notes = []
    if likely := [f"the {rival.shape.name} ({chance:.0%})" for chance, rival in found.rivals]:
        notes.append(f"The errors allow for other shapes that fit too: {' and '.join(likely)}.")
    elif others := [shape.name for shape in offered if shape != found.shape]:
        notes.append(f"This shape is likelier than the {' and the '.join(others)}.")
    if gas := diagnostics.get("others"):
        notes.append(f"These have populations of their own: {', '.join(gas)}.")
    if refits := diagnostics.get("refits"):
        times = {1: "once", 2: "twice"}.get(refits, f"{refits} times")
        notes.append(f"The galaxies were fitted again {times}, with the population as their prior.")
    if diagnostics.get("no_misfit"):
        notes.append("These spectra show no misfit, so those fits allowed for none.")
    return notes


def notes_on_bins(parts: Sequence[Bin], members: Members, by: str, name: str) -> list[str]:
    notes = []
    if sparse := [part.label for part in parts if part.rows.size < FEWEST_GALAXIES]:
        notes.append(f"Too few galaxies for a fit: {'; '.join(sparse)}.")
    if parts and (outside := members.rows.size - sum(part.rows.size for part in parts)):
        notes.append(f"In no bin: {outside}, whose {by} is missing or outside the edges.")
    if parts and by.removesuffix("_p50") == name:
        notes.append(
            f"Bins of {name} itself sort the galaxies by their noise too, which biases each."
        )
    return notes


def notes_on(batch: xr.Dataset, members: Members, name: str, exclude: Sequence[str]) -> list[str]:
    """The notes on which galaxies count, and on what the fit leaves out."""
    raised, kinds = set(" ".join(batch["flags"].values.tolist()).split()), members.constraints
    notes = [f"No row has the flag {flag!r} to exclude." for flag in exclude if flag not in raised]
    counts = {
        "an upper limit": np.sum(kinds == "upper_limit"),
        "a lower limit": np.sum(kinds == "lower_limit"),
        "little but the prior": 0 if name in REDSHIFTS else np.sum(kinds == "prior"),
    }
    # No galaxy measures the neutral fraction alone.
    if weak := [f"{text} for {n}" for text, n in counts.items() if n and name != NEUTRAL]:
        notes.append(
            f"Of the {kinds.size} galaxies, there is {', and '.join(weak)}. They all count."
        )
    low, _, high = members.likelihoods.percentiles.T
    if (low == high).all() and (kinds == "measured").any():
        notes.append("The values have no errors, so any are still part of the spread.")
    if members.left_out:
        reasons = "; ".join(f"{count} {text}" for text, count in members.left_out.items())
        notes.append(f"Rows left out: {reasons}.")
    if members.flags:
        listed = ", ".join(f"{flag} {count}" for flag, count in members.flags.items())
        notes.append(f"Flags among those that count: {listed}. --exclude FLAG leaves them out.")
    if name in ("f_esc", "f_lyc"):
        notes.append(
            f"Where {name} comes from an empirical relation, its scatter is taken for an error of "
            "measurement, so the spread is too small."
        )
    notes.append(SELECTION)
    return notes


def notes_on_neutral(batch: xr.Dataset, members: Members, baseline: Baseline) -> list[str]:
    """What a neutral fraction rests on."""
    evidence = ["the damping wings"] * shows_wings(batch)
    if isinstance(members.likelihoods, Sampled) and members.likelihoods.emission:
        evidence.append(
            f"the loss of Lyα emission, against equivalent widths like {baseline.source}"
        )
    notes = [f"It rests on {', and on '.join(evidence)}."]
    if baseline.shape.x_scale and np.isnan(magnitudes_of(batch)[members.rows]).any():
        notes.append(f"Galaxies with no m_uv are taken to have −{-baseline.shape.x_mean:.1f}.")
    return notes


def flag_neutral(batch: xr.Dataset, members: Members) -> dict[str, str]:
    text = (
        "These fits took the neutral gas to be uniform, which makes the neutral fraction far "
        "too low. Run the batch again."
    )
    return {"uniform_igm": text} if shows_wings(batch) and "igm_wing" not in batch else {}
