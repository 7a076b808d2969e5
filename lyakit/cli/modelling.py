"""`lyakit mock`, `lyakit simulate` and `lyakit build`."""

import inspect
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import lyakit
from lyakit.cli import options

OUTPUT = Option("--output", "-o", metavar="FILE", help="netCDF if it ends in .nc, or else text.")


def mock(
    settings: options.Settings,
    output: Annotated[Path, OUTPUT],
    z: Annotated[float, Option(*options.Z_FLAGS, help="Systemic redshift.")],
    resolution: options.Resolution = None,
    fwhm: options.Fwhm = None,
    instrument: options.Instrument = None,
    lsf: options.Lsf = None,
    pixel: Annotated[
        float | None, Option(metavar="Å", help="Observed pixel width.  [default: FWHM / 2]")
    ] = None,
    snr: Annotated[
        float | None, Option(help="Signal-to-noise of the brightest pixel.  [default: no noise]")
    ] = None,
    igm: options.Igm = "auto",
    emulator: options.Emulator = None,
    grid: options.Grid = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a mock spectrum."""
    options.check_outputs(
        (output, "spectrum"), overwrite=overwrite, inputs=[emulator, grid, lsf, igm]
    )
    name, values = options.model_settings(settings)
    geometry = options.geometry_of(name, emulator=emulator, grid=grid)
    options.check_names(geometry, values.keys() & inspect.signature(lyakit.mock).parameters)
    spectrum = lyakit.mock(
        geometry,
        z=z,
        resolution=resolution,
        fwhm=fwhm,
        instrument=instrument,
        lsf=lsf,
        pixel=pixel,
        snr=snr,
        igm=igm,
        seed=seed,
        **values,
    )
    lyakit.write_spectrum(spectrum, output, overwrite)
    print(
        f"Wrote {spectrum.sizes['wavelength']} pixels to {output} (seed {spectrum.attrs['seed']})."
    )


def simulate(
    settings: options.Settings,
    output: Annotated[Path | None, OUTPUT] = None,
    photons: Annotated[float, Option(metavar="N", help="How many to inject.")] = 100_000,
    source: Annotated[
        Literal["line", "flat"],
        Option(help="A line is Gaussian with sigma_in=KM/S, and monochromatic without."),
    ] = "line",
    half_range: Annotated[float, Option(metavar="Å", help="Half-width of a flat source.")] = 60.0,
    temperature: Annotated[
        float | None, Option(metavar="K", help="In place of the gas's own.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Follow every scattering: far slower.")] = False,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
) -> None:
    """Run Monte Carlo radiative transfer for one model."""
    from lyakit.transfer.simulation import save_simulation

    options.check_outputs((output, "simulation"), overwrite=overwrite)
    name, values = options.model_settings(settings)
    geometry = lyakit.load_geometry(name)
    options.check_names(geometry, values)
    run = lyakit.simulate(
        geometry,
        photons=photons,
        source=source,
        half_range=half_range,
        temperature=temperature,
        exact=exact,
        seed=seed,
        workers=workers,
        progress=True,
        **values,
    )
    f_esc, error, injected = float(run["f_esc"]), float(run["f_esc_error"]), run.attrs["photons"]
    print(
        f"f_esc = {f_esc:.5f} ± {error:.5f} from {injected:,} photons (seed {run.attrs['seed']})."
    )
    if output:
        save_simulation(run, output, overwrite)
    print(f"Wrote {output}" if output else "Add -o FILE to keep the spectrum.")


def build(
    recipe: Annotated[
        str, Argument(help="A RECIPE.toml, or a geometry's name for its own recipe.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE.nc",
            help="The emulator to write.  [default: the geometry's own file, if it has none yet]",
        ),
    ] = None,
    work: Annotated[
        Path | None, Option(metavar="DIR", help="For runs and checkpoints.  [default: FILE.build]")
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Build an emulator from transfer runs. After a kill, the same command resumes."""
    path = lyakit.build_emulator(
        recipe, output, work=work, overwrite=overwrite, workers=workers, scheduler=scheduler
    )
    print(f"Wrote {path}")
