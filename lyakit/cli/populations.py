"""`lyakit population`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lyakit
from lyakit.cli import options


def population(
    batch: Annotated[
        Path,
        Argument(metavar="DIR|TABLE", help="The folder that `batch` wrote, or a table of values."),
    ],
    parameter: Annotated[
        str, Option("--parameter", "-p", metavar="NAME", help="Any quantity in its table.")
    ],
    above: Annotated[
        float | None, Option(metavar="VALUE", help="Also give the fraction above this.")
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also give the trend with this column or quantity."),
    ] = None,
    at: Annotated[
        float | None,
        Option(metavar="VALUE", help="Of that one, for the rest.  [default: its mean]"),
    ] = None,
    shape: Annotated[
        str | None,
        Option(metavar="NAME", help="gaussian, lognormal or exponential.  [default: by evidence]"),
    ] = None,
    shared: Annotated[
        bool, Option("--shared", help="All have one value, as they do of igm_neutral.")
    ] = False,
    baseline: Annotated[
        Path | None,
        Option(metavar="DIR|TABLE", help="For igm_neutral: your own ew at z = 5 to 6."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Of the catalogue or the results, to split by.")
    ] = None,
    bins: Annotated[
        str | None,
        Option(
            metavar="N|EDGES", help="How many equal parts, or edges such as 6,8,13.  [default: 2]"
        ),
    ] = None,
    log: Annotated[
        bool | None,
        Option(
            "--log/--linear",
            help="Whether the whole population is a Gaussian in the log, or in the quantity.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="FLAG", help="Leave out rows that have it. Repeatable.")
    ] = None,
    refit: Annotated[
        bool, Option("--refit/--no-refit", help="Whether to fit the galaxies again if need be.")
    ] = True,
    workers: Annotated[int | None, Option(help="For that.  [default: all the cores]")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.nc", help="Save the result.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="IMAGE", help="Save the figure.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    latex: options.Latex = False,
    verbose: options.Verbose = False,
) -> None:
    """Fit the mean, spread, fraction or trend of a quantity over a sample of galaxies.

    Limits count. Selection effects are not modelled.
    """
    from lyakit.catalogues.batch_files import SAMPLES
    from lyakit.populations.result import KIND

    inputs = [batch, batch / SAMPLES, *filter(None, [baseline])]
    options.check_format(as_json, latex)
    options.check_outputs((output, KIND), (plot, "picture"), overwrite=overwrite, inputs=inputs)
    found = lyakit.fit_population(
        batch,
        parameter,
        above=above,
        against=against,
        at=at,
        shape=shape,
        refit=refit,
        workers=workers,
        shared=shared,
        baseline=baseline,
        by=by,
        bins=options.parse_bins(bins),
        log=log,
        exclude=exclude or (),
    )
    options.print_result(found, as_json, latex, verbose)
    options.write_outputs((output, partial(found.save, overwrite=overwrite)), (plot, found.plot))
