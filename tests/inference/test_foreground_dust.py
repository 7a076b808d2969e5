import numpy as np
import pytest
import xarray as xr

import lyakit
from lyakit.inference.foreground_dust import extinction

EBV = 0.1
QUICK = {"seed": 1, "workers": 1, "progress": False}
# A(λ) / E(B-V) from CCM89 in the package dust_extinction 1.7: by Å, and for lines at z = 0.3.
ELSEWHERE = {1050: 14.4304, 1215.67: 10.8677, 2175: 9.8738}
AT_LYA, AT_HBETA, AT_HALPHA = 7.9861, 2.6510, 1.6333


@pytest.fixture(scope="module")
def seen(spectrum):
    flux, error = (1e-15 * spectrum[name] / spectrum["flux"].max() for name in ("flux", "error"))
    return lyakit.make_spectrum(spectrum["wavelength"], flux, error, fwhm=0.2)


def factor(ratio, ebv=EBV):
    return 10 ** (0.4 * ebv * ratio)


def test_the_law_is_that_of_the_paper():
    # Cardelli et al.'s Table 3, from U to K. Their own polynomial is 0.014 below it in B.
    per_micron = np.array([2.78, 2.27, 1.82, 1.43, 1.11, 0.80, 0.63, 0.46])
    table = [1.569, 1.337, 1.000, 0.751, 0.479, 0.282, 0.190, 0.114]
    differences = abs(extinction(1e4 / per_micron) / 3.1 - table)
    assert (differences < np.where(per_micron == 2.27, 0.015, 0.0025)).all()
    np.testing.assert_allclose(extinction(list(ELSEWHERE)), list(ELSEWHERE.values()), atol=1e-4)


@pytest.mark.parametrize("method", ["npe", "measure"])
@pytest.mark.parametrize(("line", "ratio"), [("halpha_flux", AT_HALPHA), ("hbeta_flux", AT_HBETA)])
def test_fluxes_are_corrected_and_the_equivalent_width_stays(method, line, ratio, seen):
    def medians(**more):
        known = {line: 2e-15, "ebv": 0, "seed": 1, **more}
        if method == "measure":
            return lyakit.measure(seen, 0.3, **known).posterior.median()
        return lyakit.fit(seen, 0.3, method=method, **known).posterior.median()

    gain = medians(ebv_mw=EBV) / medians()
    assert float(gain["flux"]) == pytest.approx(factor(AT_LYA), rel=0.01)
    assert float(gain["f_esc"]) == pytest.approx(factor(AT_LYA - ratio), rel=0.01)
    assert float(gain["ew"]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kind", ["rows", "dataset", "pairs"])
def test_each_row_has_its_own_and_the_option_fills_the_rest(kind, seen, tmp_path):
    given = [0, 0.2, np.nan]
    catalogue = [{"file": seen, "E(B-V) MW": ebv} for ebv in given]
    if kind == "dataset":
        catalogue = xr.concat([seen] * 3, "galaxy").assign(ebv_mw=("galaxy", given))
    if kind == "pairs":
        catalogue = [row | {"galaxy": f"g{at}"} for at, row in enumerate(catalogue)] * 2
    done = lyakit.batch(catalogue, tmp_path, z=0.3, method="measure", ebv_mw=EBV, **QUICK)
    table = done.to_table()
    gains = (table["flux_p50"] / table["flux_p50"][0]).value
    np.testing.assert_allclose(gains, factor(AT_LYA, np.array([0, 0.2, EBV])), rtol=0.01)
    assert ["Milky Way's dust" in notes for notes in table["notes"]] == [False, True, True]


def test_a_stack_is_corrected_before_it_is_made(seen):
    plain, corrected = (
        lyakit.stack_spectra([seen] * 3, 0.3, ebv_mw=ebv, seed=1) for ebv in (None, EBV)
    )
    gain = corrected["flux"].max() / plain["flux"].max()
    assert float(gain) == pytest.approx(factor(AT_LYA), rel=0.01)
    with pytest.raises(lyakit.LyakitError, match="Give it when stacking"):
        lyakit.measure(plain, ebv_mw=EBV)


def test_the_option(cli, seen):
    lyakit.write_spectrum(seen, "a.nc")
    assert "E(B-V) = 0.03" in " ".join(cli("measure a.nc --z 0.3 --ebv-mw 0.03")[1].split())
    for wrong in ("-0.1", "30", "nan"):
        status, _, errors = cli("fit a.nc --z 0.3 --ebv-mw", wrong)
        assert (status, "ebv" in errors) == (2, True)
