"""The manual's `python` and `sh` blocks run, page by page. `console` and `py` ones need hours, or a
cluster. A `toml` block whose first line names a file is saved as that.

An `output` block shows what the block before it prints, and `figures/PAGE/NAME` is a file that the
page's examples draw. With LYAKIT_REWRITE_DOCS=1, both are rewritten from this run.
"""

import os
import re
import shlex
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


def run_commands(code, cli):
    """What these commands print. Each must succeed, unless it ends in `# exit status N`."""
    printed = ""
    for line in re.findall(r"^lyakit (.*)", code.replace("\\\n", ""), re.M):
        status, output, error = cli(*shlex.split(line, comments=True))
        assert status == int(line.partition("# exit status")[2] or 0), error
        printed += output + error
    return printed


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
            assert code or REWRITE, "An `output` block is empty. See docs/contributing.md."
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


def test_the_readme_links_lead_somewhere():
    targets = re.findall(r"\]\((?!http)([^)#]+)", PAGES["README"])
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_api_page_has_every_public_name():
    assert [name for name in lyakit.__all__ if not re.search(rf"\b{name}\b", PAGES["api"])] == []
