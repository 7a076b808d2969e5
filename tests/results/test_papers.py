"""The tables and figures for a paper: they compile, they fit, and they say what they show."""

import re
import shutil
import subprocess
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import lyakit
from lyakit import LyakitError
from lyakit.catalogues import batch_files
from lyakit.plots.profiles import plot_profiles, profile_of
from lyakit.plots.sample import plot_sample
from lyakit.remarks.flags import FLAGS
from lyakit.reports.batch import shown_quantities, write_latex
from lyakit.results import latex

QUICK = {"method": "npe", "seed": 1, "workers": 1, "progress": False}
NAMES = ["[O III] λ5007 2″", "Müller & Søn_#1", "W" * 60, "星系一", "星系二"]
HALPHA = [1e-14, None, None, None, None]


@pytest.fixture
def compiled(tmp_path):
    """Fails unless pdflatex sets the text, with no package, within an article's page."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed; Debian has it in texlive-latex-base.")

    def run(text):
        (tmp_path / "table.tex").write_text(text, "utf-8")
        document = r"\documentclass{article}\begin{document}\input{table}\end{document}"
        (tmp_path / "paper.tex").write_text(document, "utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        log = (tmp_path / "paper.log").read_text("latin-1")
        assert done.returncode == 0, log[-1000:]
        assert not re.findall("(?:Overfull|Missing character).*", log)

    return run


@pytest.fixture(scope="module")
def rows(truth):
    spectra = [
        lyakit.mock(fwhm=0.2, pixel=0.1, snr=30, seed=n, **truth | {"ew_in": 20 + 30 * n})
        for n in range(len(NAMES))
    ]
    for one in spectra:
        one["flux"], one["error"] = 1e-16 * one["flux"], 1e-16 * one["error"]
    return [
        {"name": name, "file": one, "z": 0.3, "halpha_flux": flux, "mass": 8.5 + n / 4}
        for n, (name, one, flux) in enumerate(zip(NAMES, spectra, HALPHA, strict=True))
    ]


@pytest.fixture(scope="module")
def done(rows, tmp_path_factory):
    return lyakit.batch(rows, tmp_path_factory.mktemp("batch"), **QUICK)


def table_of(batch):
    return (batch.folder / "results.tex").read_text("utf-8")


def test_a_long_batch_with_odd_names_and_every_flag_fits_its_pages(done, compiled, tmp_path):
    compiled(table_of(done))
    assert "[661F][7CFB][4E00]" in table_of(done)
    flags = sorted({code.partition(".")[0] for code in FLAGS})
    with done.open() as results:
        many = results.isel(spectrum=np.arange(70) % len(NAMES)).load()
    many["flags"] = "spectrum", [" ".join(flags[n % 25 : n % 25 + 5]) for n in range(70)]
    write_latex(many, shown_quantities(many), tmp_path / "many.tex")
    compiled((tmp_path / "many.tex").read_text("utf-8"))


@pytest.mark.parametrize("method", ["npe", "measure", "gm"])
def test_each_kind_of_batch_fits_the_page(method, rows, compiled, tmp_path):
    names = "Café", r"a_b&c%#${x}~^\ \input{a}", "SDSS J123456.78+123456.7, knot A"
    more = [*(rows[1] | {"name": name} for name in names), {"file": "missing.txt", "z": 0.3}]
    text = table_of(lyakit.batch(rows + more, tmp_path / "out", **QUICK | {"method": method}))
    compiled(text)
    assert "no fit" in text


@pytest.mark.parametrize("method", ["npe", "measure"])
def test_real_galaxies_fit_the_page(method, reference_data, compiled, tmp_path):
    table = pd.read_csv(reference_data / "lasd/catalogue.csv")[::4]
    table["file"] = [reference_data / "lasd" / file for file in table["file"]]
    text = table_of(lyakit.batch(table, tmp_path / "out", **QUICK | {"method": method}))
    compiled(text)
    assert "$10^{-1" in text
    assert r"\times" not in text


def test_any_character_compiles(compiled):
    codes = [*range(0x530), *range(0x1E00, 0x2300), 0x4E00, 0xD800, 0x1F52D]
    compiled("\\raggedright " + " ".join(latex.text(chr(code)) for code in codes))
    assert latex.text("Å λ é 2″") == r"\r{A} $\lambda$ \'{e} 2$'$$'$"


def test_one_result_fits_the_page(rows, compiled):
    spectrum = rows[1]["file"]
    compiled(lyakit.fit(spectrum, 0.3, method="npe", seed=1).to_latex(nuisance=True))
    compiled(lyakit.measure(spectrum, 0.3, skewed="double").to_latex())


def test_a_population_says_what_its_rows_mean(compiled):
    random = np.random.default_rng(1)
    table = {"ew": random.exponential(30, 30), "ew_error": 3, "m_uv": random.normal(-20, 1, 30)}
    asked = {"above": 25, "against": "m_uv", "at": -19.5}
    text = lyakit.fit_population(pd.DataFrame(table), "ew", **asked).to_latex()
    assert r"30 galaxies, at $M_\mathrm{UV}$ $= -19.5$" in text
    assert r"Fraction with $\mathrm{EW}_0$ above $25$" in text
    assert r"Slope of the mean with $M_\mathrm{UV}$" in text
    compiled(text)


def test_a_slope_has_a_plain_unit(done):
    found = lyakit.fit_population(done.folder, "f_esc", against="ew")
    assert found.posterior["slope"].attrs["units"] == "1/Angstrom"
    assert r"& \AA{}$^{-1}$ \\" in found.to_latex()
    assert latex.unit("Angstrom/(km/s)") == r"\AA{}\,(km\,s$^{-1}$)$^{-1}$"


def test_an_escape_fraction_from_the_equivalent_width_is_marked(done, rows, tmp_path):
    assert pd.read_csv(done.folder / "results.csv")["f_esc_from_ew"].tolist() == [0, 1, 1, 1, 1]
    assert table_of(done).count(r"$^\S$ &") == 4
    for flux in HALPHA[:2]:
        fitted = lyakit.fit(rows[0]["file"], 0.3, method="npe", seed=1, halpha_flux=flux)
        fitted.save(tmp_path / "fit.nc", overwrite=True)
        result = lyakit.load_result(tmp_path / "fit.nc")
        assert ("(from ew alone)" in str(result)) == (flux is None)
        assert result.to_latex().count(r"$^\S$") == 2 * (flux is None)
        assert result.to_table()["f_esc_from_ew"][0] == (flux is None)


def test_other_columns_refit_nothing_and_the_profiles_are_kept(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_files, "MOST_PROFILES", 2)
    lyakit.batch(rows[:3], tmp_path, plots=True, **QUICK)
    before = {name: (tmp_path / f"{name}.png").read_bytes() for name in ("sample", "profiles")}
    with pytest.raises(LyakitError, match="Did you mean 'v_exp'"):
        lyakit.batch(rows[:3], tmp_path, show=["vexp"], **QUICK)
    again = lyakit.batch(rows[:3], tmp_path, show=["mass", "ew", "w_in"], **QUICK)
    assert again.reused == 3
    assert r"Name & mass & $\mathrm{EW}_0$ & $W_\mathrm{in}$ & Flags" in table_of(again)
    assert "& $8.75$ &" in table_of(again)
    assert (tmp_path / "sample.png").read_bytes() != before["sample"]
    assert (tmp_path / "profiles.png").read_bytes() == before["profiles"]


def test_columns_still_says_how_to_read_a_spectrum(rows, cli, tmp_path):
    table = rows[1]["file"][["flux", "error"]].to_pandas().rename(columns={"flux": "mine"})
    table.assign(other=0.0).to_csv("one.csv")
    (tmp_path / "list.csv").write_text("file,z\none.csv,0.3\n")
    command = "batch list.csv -o out --method measure --workers 1 --column flux=mine"
    assert cli(f"{command} --show ew,v_red")[0] == 0
    assert r"\mathrm{red}$ & Flags" in (tmp_path / "out/results.tex").read_text("utf-8")
    both = {"columns": {"flux": "mine"}, "show": ["ew"]}
    again = lyakit.batch("list.csv", "out", method="measure", workers=1, **both)
    assert again.reused == 1


def assert_labels_apart(figure):
    figure.draw_without_rendering()
    labels = [*figure.legends]
    for axes in figure.axes:
        low, high = axes.get_xlim()
        ticks = [x for x in axes.get_xticklabels() if low <= x.get_position()[0] <= high]
        assert len(ticks) > 1
        assert not any(
            a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(ticks)
        )
        labels += [x for x in (axes.title, axes.xaxis.label, axes.yaxis.label) if x.get_text()]
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


@pytest.mark.parametrize("names", ["z_sys ew", "luminosity flux z_sys log_nh", "flux ew tau_a"])
def test_the_sample_is_drawn_against_the_first_column(done, names):
    with done.open() as results:
        figure = plot_sample(results, names.split(), names.split()[0])
    assert len(figure.axes) == names.count(" ")
    assert_labels_apart(figure)


def test_each_profile_has_its_name_and_its_fit(rows):
    spectrum = rows[1]["file"]
    results = lyakit.fit(spectrum, 0.3, method="npe", seed=1), lyakit.measure(spectrum, 0.3)
    for profile in map(profile_of, results):
        figure = plot_profiles([(name, profile) for name in NAMES], 9)
        assert_labels_apart(figure)
        data, curve, _ = figure.axes[0].lines
        assert 0 < curve.get_xdata()[np.nanargmax(curve.get_ydata())] < 500
        assert np.nanmax(curve.get_ydata()) == pytest.approx(np.nanmax(data.get_ydata()), rel=0.2)
        assert "5 of 9" in figure.get_supxlabel()
