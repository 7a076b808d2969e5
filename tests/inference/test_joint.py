"""Several spectra of one galaxy, fitted together."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lyakit
from benchmarks import breaks
from benchmarks.common import holds
from lyakit import LyakitError

GAS = {name: x for name, x in breaks.SHELL.items() if name != "z"}
QUICK = {"misfit": 0, "seed": 1, "priors": {"tau_a": 0.2, "ew_in": 40, "sigma_in": 200}}


def mock(z=0.3, seed=1, resolution=5000):
    return lyakit.mock(z=z, resolution=resolution, snr=20, seed=seed, **GAS)


@pytest.fixture(scope="module")
def joint():
    sharp = mock(seed=2)
    scaled = sharp.assign(flux=3e-17 * sharp["flux"], error=3e-17 * sharp["error"])
    return lyakit.fit([mock(resolution=1000), scaled], 0.3, **QUICK)


def test_each_spectrum_has_its_own_resolution_and_flux_scale(joint):
    for name, truth in {"z": 0.3, "v_exp": 120, "log_nh": 19.4, "flux_scale_2": 3e-17}.items():
        assert holds(joint, name, truth, 0.995)
    assert joint.posterior["flux_scale_2"].std() < 0.1 * 3e-17
    each = joint.diagnostics["spectra"]
    assert [one["resolution"] for one in each] == pytest.approx([1000, 5000], rel=0.01)
    assert [one["chi2_red"] for one in each] == pytest.approx([1, 1], abs=0.5)
    assert joint.spectrum is joint.spectra[1]


def test_a_joint_result_is_stored_and_drawn_whole(joint, tmp_path):
    joint.save(tmp_path / "fit.nc")
    loaded = lyakit.load_result(tmp_path / "fit.nc")
    assert loaded.to_dict() == joint.to_dict()
    assert all(a.identical(b) for a, b in zip(loaded.spectra, joint.spectra, strict=True))
    titles = [axes.get_title() for axes in loaded.plot().axes if axes.get_title()]
    assert [title[:20] for title in titles] == ["Spectrum 1, R = 1000", "Spectrum 2, R = 5000"]


@pytest.mark.parametrize("misfit", [0, 0.18])
def test_two_halves_give_the_fit_of_the_whole(misfit):
    whole, settings = (
        lyakit.mock(z=0.3, fwhm=0.3, pixel=0.1, snr=40, seed=1, **GAS),
        QUICK | {"misfit": misfit},
    )
    fits = (lyakit.fit(given, 0.3, **settings) for given in (whole, breaks.halves(whole)))
    shift, factor = breaks.differences(*fits, ("z", "v_exp", "log_nh"))
    assert shift < 0.3
    assert factor < 1.2


def test_a_spectrum_counts_if_it_covers_the_line_and_is_flagged_if_not(windows_of):
    one = mock()
    noise = one.assign(flux=one["error"] * np.random.default_rng(5).normal(size=one["flux"].size))
    line, other = windows_of([noise, one, one.isel(wavelength=slice(60))], 0.3, mask=[(1600, 1601)])
    assert (line.number, other.number) == (2, 1)
    assert "spectrum 3" in line.warnings[0]["spectrum_unused"]


@pytest.mark.parametrize("z", [0.303, 0.31, 0.32, 0.5])
def test_lines_of_different_redshifts_are_refused(z):
    with pytest.raises(LyakitError, match="different redshifts: spectrum"):
        lyakit.fit([mock(), mock(z, 2)], 0.3)


@pytest.mark.parametrize("z", [8.5, 11])
def test_breaks_of_different_redshifts_are_refused(z):
    prism = {"instrument": "nirspec-prism", "wavelength": breaks.prism_pixels(), "snr": 20}
    both = [lyakit.mock("damped", z=own, log_nh=21, beta=-2, seed=1, **prism) for own in (8, z)]
    with pytest.raises(LyakitError, match="different redshifts: spectrum"):
        lyakit.fit(both, 8, geometry="damped")


def test_faults_name_the_spectrum_and_the_cause():
    class OneAtATime(lyakit.Fitter):
        name = "one-at-a-time"

        def fit(self, spectra, model, priors, seed):
            return spectra["flux"]

    one = mock()
    for spectra, z, settings, cause in [
        ([], 0.3, {}, "empty"),
        ([one, "file.fits"], 0.3, {}, "In spectrum 2: This is not a spectrum"),
        ([one, one.drop_vars("fwhm")], 0.3, {}, "In spectrum 2: The spectral resolution"),
        ([one, one], [0.3, 0.4], {}, "take one z"),
        ([one, one], 0.3, {"method": "npe"}, "npe takes one spectrum at a time"),
        ([one, one], 0.3, {"method": OneAtATime()}, "failed on a list of spectra"),
    ]:
        with pytest.raises(LyakitError, match=cause):
            lyakit.fit(spectra, z, **settings)


def write(name, spectrum):
    np.savetxt(name, np.column_stack([spectrum[n] for n in ("wavelength", "flux", "error")]))


FIXED = "--misfit 0 --seed 1 --prior tau_a=0.2 --prior ew_in=40 --prior sigma_in=200"


@pytest.mark.parametrize(
    "files",
    ["a.txt b.txt --resolution 5000 --resolution 1000", "a.txt b.txt:resolution=1000 --fwhm 0.316"],
)
def test_the_command_gives_each_file_its_options(cli, files):
    write("a.txt", mock())
    write("b.txt", mock(seed=2, resolution=1000))
    each = json.loads(cli(f"fit {files} --z 0.3 --json {FIXED}")[1])["diagnostics"]["spectra"]
    assert [one["file"] for one in each] == ["a.txt", "b.txt"]
    assert [one["resolution"] for one in each] == pytest.approx([5000, 1000], rel=0.01)
    assert "once for each of the 3" in cli("fit a.txt a.txt b.txt --fwhm 1 --fwhm 2")[2]
    assert "Did you mean 'resolution'" in cli("fit a.txt:resolutoin=3")[2]
    assert "overwrite the input" in cli(f"fit {files} -o b.txt")[2]


def test_rows_that_share_a_galaxy_give_one_result(cli):
    for name, spectrum in {
        "a": mock(),
        "b": mock(seed=2, resolution=1000),
        "c": mock(0.31),
    }.items():
        write(f"{name}.txt", spectrum)
    rows = [
        "galaxy,file,z,resolution,mass",
        *("one,a.txt,0.3,5000,", "two,c.txt,0.31,5000,8", "one,b.txt,,1000,9"),
        *(
            "mixed,a.txt,0.3,5000,",
            "mixed,c.txt,0.3,5000,",
            "far,a.txt,0.3,5000,",
            "far,a.txt,3,5000,",
        ),
    ]
    Path("all.csv").write_text("\n".join(rows))
    command = f"batch all.csv -o out --workers 1 {FIXED}"
    cli(command)
    with lyakit.open_batch("out") as results:
        assert list(results["name"].values) == ["one", "two", "mixed", "far"]
        assert list(results["input_file"].values[:2]) == ["a.txt; b.txt", "c.txt"]
        assert list(results["input_mass"].values[:2]) == ["9", "8"]
        assert results["z_p50"].values[:2] == pytest.approx([0.3, 0.31], abs=3e-4)
        assert results["flux_scale_2_p50"].values[:2] == pytest.approx(
            [1, np.nan], 0.15, nan_ok=True
        )
        assert all("different redshifts" in status for status in results["status"].values[2:])
    assert "(4 from an earlier run)" in cli(command)[1]
    write("b.txt", mock(seed=3, resolution=1000))
    assert "(3 from an earlier run)" in cli(command)[1]
    assert "have a result each" in cli("batch all.csv -o peaks --workers 1 --method gm")[1]


def test_the_jades_grating_and_prism_fit_together(reference_data):
    both = [breaks.jwst("hlsp_jades*g140m*"), breaks.jwst("hlsp_jades*prism*")]
    result = lyakit.fit(both, 8.28, seed=1)
    assert holds(result, "z_sys", breaks.JADES_Z, 0.95)
    assert result.spectra[1]["model_p16"].min() >= 0
    # Only the prism shows the continuum.
    ew, alone = result.to_dict()["parameters"]["ew"], lyakit.measure(both[1], breaks.JADES_Z)
    assert ew["constraint"] == "measured"
    assert ew["p16"] < alone.to_dict()["parameters"]["ew"]["p50"] < ew["p84"]


def test_a_line_that_a_galaxy_lacks_is_a_limit_in_the_table(tmp_path):
    known = {
        "z": 7.5,
        "log_nh": 20,
        "beta": -2,
        "instrument": "nirspec-prism",
        "snr": 30,
        "seed": 1,
    }
    rows = []
    for name, ew, galaxy in (("dark", 0, "-"), ("bright", 400, "-")):
        lyakit.write_spectrum(lyakit.mock("damped", ew_line=ew, **known), tmp_path / f"{name}.nc")
        rows.append(
            {"name": name, "file": str(tmp_path / f"{name}.nc"), "z": 7.5, "galaxy": galaxy}
        )
    lyakit.batch(pd.DataFrame(rows), tmp_path / "out", geometry="damped", seed=1, workers=1)
    lines = (tmp_path / "out" / "results.tex").read_text("utf-8").splitlines()
    dark, bright = ("".join(x for x in lines if name in x) for name in ("dark", "bright"))
    assert dark.count("&") == bright.count("&")
    assert dark.count("<") > bright.count("<")
