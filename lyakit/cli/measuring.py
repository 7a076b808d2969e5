"""The commands that use no model: `measure` and `stack`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import lyakit
from lyakit.cli import options
from lyakit.cli.fitting_options import Beta, Ebv, HalphaFlux, HbetaFlux, HoldsContinuum, MUv
from lyakit.cli.reading import Files, ReadOptions, file_and_options


@options.with_groups
def measure(
    files: Files,
    z: Annotated[
        float | None,
        Option(*options.Z_FLAGS, help="Systemic redshift, which velocities are measured from."),
    ] = None,
    z_error: Annotated[
        float | None, Option(help="Its error; 0 if it is exact.  [default: that of its rounding]")
    ] = None,
    line_range: Annotated[
        str | None,
        Option(metavar="LOW:HIGH", help="Rest Å to integrate.  [default: follows the line]"),
    ] = None,
    continuum_range: Annotated[
        list[str] | None,
        Option(metavar="LOW:HIGH", help="Rest Å that give the continuum. Repeatable."),
    ] = None,
    limit_fwhm: Annotated[
        float | None,
        Option(metavar="KM/S", help="The width that a limit assumes.  [default: 300]"),
    ] = None,
    skewed: Annotated[
        Literal["auto", "single", "double"] | None,
        Option(help="Also fit skewed Gaussians; auto fits one for each peak."),
    ] = None,
    continuum: HoldsContinuum = "auto",
    halpha_flux: HalphaFlux = None,
    hbeta_flux: HbetaFlux = None,
    ebv: Ebv = None,
    m_uv: MUv = None,
    beta: Beta = None,
    seed: options.Seed = None,
    output: options.ResultFile = None,
    plot: Annotated[Path | None, Option(metavar="IMAGE", help="Save the marked line.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    latex: options.Latex = False,
    verbose: options.Verbose = False,
    *,
    reading: ReadOptions,
) -> None:
    """Measure the line's flux, equivalent width and shape; or its limits, if none shows at z."""
    options.check_format(as_json, latex)
    paths = list(map(file_and_options, files))
    outputs = (output, "result"), (plot, "picture")
    options.check_outputs(*outputs, overwrite=overwrite, inputs=[paths, reading])
    measured = options.parse_measured(
        halpha_flux=halpha_flux, hbeta_flux=hbeta_flux, ebv=ebv, m_uv=m_uv, beta=beta
    )
    ranges = [options.parse_range("--continuum-range", text) for text in continuum_range or []]
    given: dict[str, Any] = {
        "line_range": line_range and options.parse_range("--line-range", line_range),
        "continuum_range": ranges or None,
        "limit_fwhm": limit_fwhm,
        "skewed": skewed,
        "continuum": continuum,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    settings |= measured | reading.masking()
    found = lyakit.measure(reading.spectra(paths, z), z, z_error=z_error, seed=seed, **settings)
    options.print_result(found, as_json, latex, verbose)
    options.write_outputs((output, partial(found.save, overwrite=overwrite)), (plot, found.plot))


@options.with_groups
def stack(
    catalogue: Annotated[Path, Argument(help="As for `batch`, or a batch's results.csv.")],
    output: options.Folder,
    z: Annotated[
        str | None,
        Option(
            *options.Z_FLAGS,
            metavar="COLUMN",
            help="The systemic redshifts, or one number.  [default: a batch's z_sys, or else "
            "z_prior, or else z]",
        ),
    ] = None,
    z_error: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Their errors, or one number.  [default: z_prior_error]"),
    ] = None,
    method: Annotated[
        str | None, Option(help="An estimator or a fitter, for the rows that have no z_prior.")
    ] = None,
    normalise: Annotated[
        Literal["none", "continuum", "flux", "peak", "luminosity"],
        Option("--normalise", "--normalize", help="What each spectrum is scaled by."),
    ] = "none",
    m_uv: MUv = None,
    beta: Beta = None,
    combine: Literal["mean", "median"] = "mean",
    by: Annotated[str | None, Option(metavar="COLUMN", help="Split the sample by it.")] = None,
    bins: Annotated[
        str | None,
        Option(
            metavar="N|EDGES", help="How many equal parts, or edges such as 0,20,100.  [default: 2]"
        ),
    ] = None,
    resamples: Annotated[int, Option(help="Of the bootstrap.")] = 200,
    half_range: Annotated[
        float | None,
        Option(metavar="Å", help="Either side of Lyα, at rest.  [default: 60; 540 for prisms]"),
    ] = None,
    at_median_z: Annotated[
        bool, Option("--at-median-z", help="Not in the rest frame, so a fit allows for the IGM.")
    ] = False,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Stack a catalogue's spectra, into files that `measure` and `fit` accept."""
    from lyakit.results.summary import format_remarks
    from lyakit.stacking.files import FIGURE, MEMBERS, stack_to_folder

    settings: dict[str, Any] = {
        "z": _number_or_column(z),
        "z_error": _number_or_column(z_error),
        "method": method and options.parse_part(method),
        "by": by,
        "bins": options.parse_bins(bins),
        "normalise": normalise,
        "combine": combine,
        "resamples": resamples,
        "half_range": half_range,
        "rest_frame": not at_median_z,
        **reading.masking(),
        **reading.read_options(),
        **options.parse_measured(m_uv=m_uv, beta=beta),
    }
    for file, stacked in stack_to_folder(catalogue, output, overwrite, seed, **settings).items():
        remarks = format_remarks({"notes": stacked.attrs["notes"], "warnings": {}})
        label = stacked.attrs["label"]
        print(f"Wrote {file}{': ' * bool(label)}{label}", *remarks, "", sep="\n")
    print(f"Wrote {output / MEMBERS} and {FIGURE}; seed {stacked.attrs['seed']}.")


def _number_or_column(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
