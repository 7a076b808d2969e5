"""The manual's `python` and `sh` blocks run, page by page. `console` and `py` ones need hours, or a
cluster. A `toml` block whose first line names a file is saved as that.

An `output` block shows what the block before it prints, and `figures/PAGE/NAME` is a file that the
page's examples draw. With LYAKIT_REWRITE_DOCS=1, both are rewritten from this run.

Otherwise each `output` block must have the same lines and words as what is printed. Its numbers may
differ by the sampling noise between machines, for which `differences` gives the tolerances.
"""

import math
import os
import re
import shlex
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import pytest
from astropy.table import Table
from PIL import Image

import lyakit

ROOT = Path(__file__).parents[1]
PATHS = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PAGES = {name: path.read_text("utf-8") for name, path in PATHS.items()}
BLOCK = re.compile(r"^```(python|sh|toml|output)\n(.*?)^```", re.S | re.M)
REWRITE = os.environ.get("LYAKIT_REWRITE_DOCS") == "1"
FIGURE_PIXELS, FIGURE_BYTES = (1200, 640), 80_000

NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?")
ROW = re.compile(r"\w+ (?P<median>-?\d\S*) -(?P<below>\d\S*) \+(?P<above>\d\S*)")
KS = re.compile(r"KS [\d.]+")
LIMIT = re.compile(r"\w+ [<>] (?P<limit>\S+)")
VALUES_AND_MARK = re.compile(
    r"^(\w+) (?:[<>] \S+|\S+ -\S+ \+\S+)| \((?:95% limit|not measured.*)\)"
)
ONLY_PRIOR = "(not measured: the prior)"
RELATIVE_TOLERANCE, WIDTH_TOLERANCE, LIMIT_TOLERANCE = 0.15, 1.5, 2


def run_commands(code, cli):
    """What these commands print. Each must succeed, unless it ends in `# exit status N`."""
    printed = ""
    for line in re.findall(r"^lyakit (.*)", code.replace("\\\n", ""), re.M):
        status, output, error = cli(*shlex.split(line, comments=True))
        assert status == int(line.partition("# exit status")[2] or 0), error
        printed += output + error
    return printed


def lines_of(text):
    """Its lines, with no padding and with wrapped notes joined, as both depend on the numbers."""
    unwrapped = re.sub(r"\n  (?=\S)", " ", text.strip("\n"))
    return [" ".join(line.split()) for line in unwrapped.splitlines()]


def is_close(shown, printed):
    """Whether two numbers, given as text, agree to 15% or to two in their last digit."""
    last_digit = 10.0 ** Decimal(shown).as_tuple().exponent
    return math.isclose(
        float(shown), float(printed), rel_tol=RELATIVE_TOLERANCE, abs_tol=2.01 * last_digit
    )


def rows_agree(shown, printed):
    """Whether the medians agree within the error shown, and the errors to a factor of 1.5."""
    error, new_error = ((float(row["below"]) + float(row["above"])) / 2 for row in (shown, printed))
    shift = abs(float(shown["median"]) - float(printed["median"]))
    return shift <= error and error / WIDTH_TOLERANCE <= new_error <= error * WIDTH_TOLERANCE


def lines_agree(shown, printed):
    if NUMBER.sub("#", shown) != NUMBER.sub("#", printed):
        return False
    # KS is that of one best sample, and changes by half from run to run.
    shown, printed = KS.sub("", shown), KS.sub("", printed)
    if ONLY_PRIOR in shown:  # It is no result, and the percentiles of a wide prior are noisy.
        return True
    if (limit := LIMIT.match(shown)) and (new_limit := LIMIT.match(printed)):
        ratio = float(new_limit["limit"]) / float(limit["limit"])
        return 1 / LIMIT_TOLERANCE <= ratio <= LIMIT_TOLERANCE
    if (row := ROW.match(shown)) and (new_row := ROW.match(printed)):
        if not rows_agree(row, new_row):
            return False
        shown, printed = shown[row.end() :], printed[new_row.end() :]
    return all(map(is_close, NUMBER.findall(shown), NUMBER.findall(printed)))


def changes_constraint(shown, printed):
    """Whether these are one row, which has moved between a value, a limit and the prior."""
    marks = [("95% limit" in line, ONLY_PRIOR in line) for line in (shown, printed)]
    words = [VALUES_AND_MARK.sub(r"\1", line) for line in (shown, printed)]
    return marks[0] != marks[1] and words[0] == words[1]


def differences(shown, printed):
    """The pairs of lines in which an `output` block disagrees with what was printed.

    The words must be the same. A table's row is compared by `rows_agree`, a limit to a factor of 2,
    and any other number by `is_close`. One row may change its constraint, since sampling noise can
    tip a row that lies on the border.
    """
    pairs = zip_longest(lines_of(shown), lines_of(printed), fillvalue="(no line)")
    differing = [pair for pair in pairs if not lines_agree(*pair)]
    return [] if len(differing) == 1 and changes_constraint(*differing[0]) else differing


def save_small(source, target):
    with Image.open(source) as opened:
        image = opened.convert("RGB")
    image.thumbnail(FIGURE_PIXELS, Image.Resampling.LANCZOS)
    target.parent.mkdir(parents=True, exist_ok=True)
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(target, optimize=True)


@pytest.mark.usefixtures("fresh_registry")
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_examples_run(page, cli, capsys, truth):
    spectrum = lyakit.mock(resolution=17_000, pixel=0.06, snr=15, seed=1, **truth | {"z": 0.30121})
    Table({n: spectrum[n].values for n in ("wavelength", "flux", "error")}).write("galaxy.fits")
    rows = (f"{name},galaxy.fits,0.30,17000,0.30121\n" for name in ("one", "two"))
    Path("catalogue.csv").write_text("name,file,z,resolution,z_true\n" + "".join(rows))

    printed, outputs = "", []
    for language, code in BLOCK.findall(PAGES[page]):
        if language == "python":
            exec(code, {"__name__": "example"})
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_commands(code, cli)
        elif language == "toml" and (name := re.match(r"# (\w+\.toml)", code)):
            Path(name[1]).write_text(code, "utf-8")
        elif language == "output":
            assert printed.strip(), "The block before an `output` block printed nothing."
            stale = [] if REWRITE else differences(code, printed)
            assert not stale, "An `output` block is out of date. See docs/contributing.md."
            lines = "".join(f"{line.rstrip()}\n" for line in printed.rstrip().splitlines())
            outputs.append(f"```output\n{lines}```")

    for name in re.findall(rf"\]\(figures/{page}/([^)]+)\)", PAGES[page]):
        drawn, shown = list(Path().rglob(name)), ROOT / "docs" / "figures" / page / name
        assert len(drawn) == 1, f"The page's examples must draw one {name}."
        if REWRITE:
            save_small(drawn[0], shown)
        assert shown.stat().st_size < FIGURE_BYTES
    if REWRITE and outputs:
        text = BLOCK.sub(lambda m: outputs.pop(0) if m[1] == "output" else m[0], PAGES[page])
        PATHS[page].write_text(text, "utf-8")


SHOWN = """\
reduced χ² 1.06

         median     16%     84%
log_nh    18.92   -0.15   +0.15  column
ew_in      > 69                  width (95% limit)
A note about 30 galaxies, which is
  wrapped.
"""


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("18.92   -0.15   +0.15", "19.0 -0.13 +0.19", False),
        ("> 69", "> 75", False),
        ("is\n  wrapped", "is wrapped", False),
        ("> 69                  width (95% limit)", "233 -129 +277 width", False),
        ("> 69                  width (95% limit)", "233 -129 +277 height", True),
        ("18.92", "19.20", True),
        ("-0.15   +0.15", "-0.30   +0.30", True),
        ("> 69", "< 69", True),
        ("> 69", "> 150", True),
        ("1.06", "1.50", True),
        ("column", "density", True),
        ("wrapped.", "wrapped.\nAnother note.", True),
    ],
)
def test_stale_output_is_told_from_sampling_noise(old, new, is_stale):
    assert bool(differences(SHOWN, SHOWN.replace(old, new))) == is_stale


def test_the_readme_links_lead_somewhere():
    targets = re.findall(r"\]\((?!http)([^)#]+)", PAGES["README"])
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_api_page_has_every_public_name():
    assert [name for name in lyakit.__all__ if not re.search(rf"\b{name}\b", PAGES["api"])] == []
