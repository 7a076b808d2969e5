"""The commands that take a spectrum, and `lyakit demo`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lyakit
from lyakit.cli import options
from lyakit.cli.fitting_options import FitOptions
from lyakit.cli.reading import File, Files, ReadOptions, file_and_options

DEMO_TRUTH: dict[str, Any] = {
    "z": 0.3,
    "v_exp": 90,
    "log_nh": 19.3,
    "tau_a": 0.2,
    "ew_in": 60,
    "sigma_in": 200,
}

Guess = Annotated[
    float | None,
    Option(*options.Z_FLAGS, help="Rough redshift, good to 3000 km/s; 0 for the rest frame."),
]
Plot = Annotated[Path | None, Option(metavar="IMAGE", help="Save the data, model and residuals.")]


@options.with_groups
def fit(
    files: Files,
    z: Guess = None,
    method: Annotated[str, Option(help="mcmc, npe, mc-dnn, dnn or a plugin's.")] = "mcmc",
    seed: options.Seed = None,
    output: options.ResultFile = None,
    plot: Plot = None,
    corner: Annotated[Path | None, Option(metavar="IMAGE", help="Save a corner plot.")] = None,
    nuisance: Annotated[
        bool, Option("--nuisance", help="Also show the rows that are not for publication.")
    ] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    latex: options.Latex = False,
    verbose: options.Verbose = False,
    *,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Fit one galaxy's spectrum, or several, for the systemic redshift and the state of the gas."""
    options.check_format(as_json, latex)
    config, given = fitting.config(method, reading), list(map(file_and_options, files))
    options.check_outputs(
        (output, "result"),
        (plot, "picture"),
        (corner, "picture"),
        overwrite=overwrite,
        inputs=[given, reading, config],
    )
    result = lyakit.fit(reading.spectra(given, z), z, seed=seed, config=config)
    options.print_result(result, as_json, latex, verbose, nuisance)
    save = partial(result.save, overwrite=overwrite)
    options.write_outputs((output, save), (plot, result.plot), (corner, result.corner))


@options.with_groups
def redshift(
    file: File,
    z: Guess = None,
    method: Annotated[
        str, Option(help="best, lines, gm, ic, gm-f, ugm-f, nn-uniform, nn-bright, or a fitter.")
    ] = "best",
    calibrated: Annotated[
        bool, Option("--calibrated", help="Add gm's, ic's or gm-f's offset on real galaxies.")
    ] = False,
    seed: options.Seed = None,
    plot: Annotated[
        Path | None, Option(metavar="IMAGE", help="Save the whole spectrum, with its lines marked.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
    *,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Estimate the systemic redshift alone."""
    from lyakit.results.summary import format_summary, redshift_summary

    config = fitting.config(method, reading, calibrated=calibrated)
    options.check_outputs((plot, "picture"), overwrite=False, inputs=[file, reading, config])
    spectrum = reading.spectrum(file, z)
    z_sys = lyakit.estimate_redshift(spectrum, z, seed=seed, config=config)
    summary = redshift_summary(z_sys)
    print(json.dumps(summary, indent=2) if as_json else format_summary(summary, verbose=verbose))
    options.write_outputs((plot, lambda path: lyakit.plot_lines(spectrum, z_sys, path)))


@options.with_groups
def rank(
    file: Annotated[
        Path, Argument(help="A spectrum, as for `fit`; or a catalogue, as for `batch`.")
    ],
    z: Guess = None,
    method: Annotated[str, Option(help="A fitter that gives the evidence.")] = "mcmc",
    seed: options.Seed = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="CSV", help="Save the evidences of a catalogue's galaxies."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    as_json: options.Json = False,
    *,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Rank the geometries, as outflows and inflows, by their Bayesian evidence."""
    from lyakit.catalogues.opening import open_catalogue, take_reading
    from lyakit.studies.ranking import holds_catalogue

    shared, geometries = fitting.to_rank()
    config = shared.config(method, reading)
    is_sample = not reading.target and holds_catalogue(file)
    if output and not is_sample:
        raise lyakit.LyakitError(f"--output is for a catalogue, but {file} is not one.")
    if output:
        if output.suffix.lower() != ".csv":
            raise lyakit.LyakitError(f"The table of evidences is CSV, so end {output} in .csv.")
        with open_catalogue(file, take_reading(reading.read_options()), z) as rows:
            inputs = [rows.files(), reading, config]
        options.check_outputs((output, "ranking"), overwrite=overwrite, inputs=inputs)
    given = file if is_sample else reading.spectrum(file, z)
    settings = reading.read_options() if is_sample else {}
    ranking = lyakit.rank_models(
        given, z, geometries, seed=seed, workers=workers, progress=True, config=config, **settings
    )
    print(json.dumps(ranking.to_dict(), indent=2) if as_json else ranking)
    if isinstance(ranking, lyakit.SampleRanking):
        options.write_outputs((output, partial(ranking.save, overwrite=overwrite)))


def demo(
    plot: Annotated[Path, Option(metavar="IMAGE", help="Where to save the figure.")] = Path(
        "lyakit_demo.png"
    ),
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a built-in mock, print the table and save the plot."""
    options.check_outputs((plot, "picture"), overwrite=overwrite)
    spectrum = lyakit.mock(resolution=10_000, pixel=0.08, snr=25, seed=1, **DEMO_TRUTH)
    result = lyakit.fit(spectrum, DEMO_TRUTH["z"], seed=1)
    truth = ", ".join(f"{name} = {value:g}" for name, value in DEMO_TRUTH.items())
    print(f"A mock with {truth}.\n\n{result}", flush=True)
    result.plot(plot)
    print(f"Wrote {plot}", file=sys.stderr)
