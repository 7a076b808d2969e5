"""Populations, against cases whose answer is known without the code under test."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import lyakit
from lyakit import LyakitError, fit_population
from lyakit._support import storage
from lyakit.model.priors import Fixed, describe_prior
from lyakit.populations.members import REPEATED
from lyakit.populations.shape import Shape

STORED = Path(__file__).parents[1] / "stored"
WIDE = lyakit.Uniform(-10, 10)


def write_batch(folder, samples, priors=WIDE, name="x", attrs=(), **columns):
    """A stored batch with these posterior samples, (n, k). A row of NaN lacks the parameter."""
    count = len(samples)
    priors = priors if isinstance(priors, list) else [priors] * count
    sets = list(dict.fromkeys(priors))
    table = {f"{name}_p{p}": np.percentile(samples, p, axis=1) for p in (16, 50, 84)}
    table |= {"name": np.arange(count).astype(str), "status": ["ok"] * count, "flags": [""] * count}
    table |= {"prior_set": [sets.index(prior) for prior in priors], **columns}
    batch = xr.Dataset({key: ("spectrum", values) for key, values in table.items()})
    batch[name] = ("spectrum", "sample"), samples, {"part": "geometry", **dict(attrs)}
    batch["prior_sets"] = "set", [json.dumps({name: describe_prior(prior)}) for prior in sets]
    storage.save(batch, folder / "results.nc", "batch", {"method": "toy"})
    return folder


def posterior(rng, seen, error, count, low=-10, high=10):
    """Of Gaussian measurements under a flat prior."""
    seen, error = seen[:, None], np.reshape(error, (-1, 1))
    first, last = stats.norm.cdf([low - seen, high - seen] / error)
    return seen + error * stats.norm.ppf(rng.uniform(first, last, (len(seen), count)))


def exact(seen, error, means, spreads):
    """The mean and error of both, for a Gaussian population with Gaussian errors."""
    mean, spread = np.meshgrid(means, spreads)
    logs = stats.norm.logpdf(seen, mean[..., None], np.hypot(error, spread[..., None])).sum(axis=2)
    return [moments(x, logs) for x in (mean, spread)]


def moments(x, logs):
    weights = np.exp(logs - logs.max())
    mean = np.average(x, weights=weights)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=weights))


def agrees(samples, mean, error, within=0.25):
    assert float(samples.mean()) == pytest.approx(mean, abs=within * error)
    assert float(samples.std()) == pytest.approx(error, rel=0.12)


def near(samples, truth):
    return abs(float(samples.mean()) - truth) < 3 * float(samples.std())


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_the_shape_has_the_moments_of_a_cut_gaussian():
    p, known = (
        {"centre": np.array(0.3), "width": np.array(0.8)},
        stats.truncnorm(-0.375, 2.125, 0.3, 0.8),
    )
    mean = known.expect(lambda y: 10**y)
    spread = np.sqrt(known.expect(lambda y: (10**y - mean) ** 2))
    found = Shape(0, 2, True).moments(p)
    assert list(found.values()) == pytest.approx([mean, spread, known.mean(), known.std()])


def test_gaussian_errors_give_the_exact_posterior_whatever_the_priors(tmp_path, rng):
    error = rng.uniform(0.2, 1, 100)
    seen = rng.normal(1, np.hypot(0.5, error))
    samples = posterior(rng, seen, error, 512)
    # Half were fitted under a prior that pulls them down.
    variance = 1 / (1 / error[50:] ** 2 + 1 / 1.5**2)
    pulled = variance * (seen[50:] / error[50:] ** 2 - 1 / 1.5**2)
    samples[50:] = posterior(rng, pulled, np.sqrt(variance), 512)
    priors = [WIDE] * 50 + [lyakit.Gaussian(-1, 1.5, -10, 10)] * 50
    found = fit_population(write_batch(tmp_path, samples, priors), "x")
    mean, spread = exact(seen, error, np.linspace(0.5, 1.5, 60), np.linspace(0, 1.2, 60))
    agrees(found.posterior["mean"], *mean)
    agrees(found.posterior["spread"], *spread)
    assert found.flags == []
    assert "Selection effects are not modelled" in str(found)


def test_few_samples_serve_a_small_sample_and_give_no_number_for_a_large_one(tmp_path, rng):
    seen = rng.normal(1, np.hypot(0.4, 0.8), 2000)
    samples = posterior(rng, seen, 0.8, 32)
    found = fit_population(write_batch(tmp_path, samples[:100]), "x").posterior
    assert abs(found["mean"].mean() - seen[:100].mean()) < found["mean"].std() < 0.12
    with pytest.raises(LyakitError, match=r"32 samples .* cannot bear .* cannot be fitted again"):
        fit_population(write_batch(tmp_path, samples), "x")
    assert fit_population(write_batch(tmp_path, posterior(rng, seen[:9], 0.1, 1)), "x").flags == [
        "few_samples"
    ]


def test_no_spread_is_an_upper_limit(tmp_path, rng):
    seen = stats.norm.ppf(np.linspace(0.01, 0.99, 60), 2, 0.3)
    found = fit_population(write_batch(tmp_path, posterior(rng, seen, 0.3, 256)), "x").to_dict()
    assert found["parameters"]["spread"]["constraint"] == "upper_limit"
    assert found["parameters"]["mean"]["constraint"] == "measured"


@pytest.mark.parametrize("truth", [0.1, 0.9])
def test_a_shared_value_from_galaxies_that_give_only_limits(tmp_path, rng, truth):
    seen = rng.normal(truth, 0.5, 100)
    samples = posterior(rng, seen, 0.5, 8192, 0, 1)
    write_batch(tmp_path, samples, lyakit.Uniform(0, 1))
    found, x = fit_population(tmp_path, "x", shared=True), np.linspace(0, 1, 2000)
    agrees(found.posterior["mean"], *moments(x, stats.norm.logpdf(x, seen.mean(), 0.05)), 0.4)
    assert found.to_dict()["parameters"]["spread"]["p84"] == 0
    assert found.flags == []
    found.plot(tmp_path / "shared.png")


def test_galaxies_that_disagree_share_nothing(tmp_path, rng):
    write_batch(tmp_path, posterior(rng, rng.normal(0, 1, 30), 0.2, 256))
    assert "not_shared" in fit_population(tmp_path, "x", shared=True).flags


@pytest.mark.parametrize("shared", [False, True])
def test_posteriors_that_are_their_priors_give_the_prior(tmp_path, rng, shared):
    write_batch(tmp_path, rng.uniform(-10, 10, (300, 32)))
    found = fit_population(tmp_path, "x", shared=shared)
    assert found.to_dict()["parameters"]["mean"]["constraint"] == "prior"
    assert found.flags == ["only_prior"]


def test_a_narrow_prior_with_no_data_does_not_pull(tmp_path, rng):
    samples = np.vstack([posterior(rng, rng.normal(3, 1, 40), 0.3, 256), rng.random((40, 256))])
    both = fit_population(
        write_batch(tmp_path, samples, [WIDE] * 40 + [lyakit.Uniform(0, 1)] * 40), "x"
    )
    alone = fit_population(write_batch(tmp_path, samples[:40]), "x").posterior["mean"]
    agrees(both.posterior["mean"], float(alone.mean()), float(alone.std()))


def test_a_scale_is_a_gaussian_in_its_log(tmp_path, rng):
    seen = rng.normal(1.5, np.hypot(0.3, 0.2), 150)
    samples = 10 ** posterior(rng, seen, 0.2, 256, -2, 5)
    write_batch(tmp_path, samples, lyakit.LogUniform(0.01, 1e5), attrs={"log": 1, "units": "km/s"})
    found = fit_population(tmp_path, "x").posterior
    mean, spread = exact(seen, 0.2, np.linspace(1.3, 1.7, 60), np.linspace(0.1, 0.5, 60))
    agrees(found["mean_log10"], *mean)
    agrees(found["spread_log10"], *spread)
    assert near(found["mean"], 10**1.5 * np.exp((0.3 * np.log(10)) ** 2 / 2))
    assert found["mean"].attrs["units"] == "km/s"


def measured_batch(folder, values, error):
    samples = values[:, None] + error * stats.norm.ppf(np.linspace(0.01, 0.99, 50))
    with xr.open_dataset(write_batch(folder, samples) / "results.nc") as stored:
        batch = stored.load()
    del batch["x"].attrs["part"]
    batch.to_netcdf(folder / "results.nc")
    return folder


def test_the_log_of_truly_negative_values_is_refused_but_not_of_noisy_ones(tmp_path, rng):
    faint = rng.normal(rng.lognormal(0, 0.5, 60), 2)
    assert (faint < 0).sum() > 10
    found = fit_population(measured_batch(tmp_path, faint, 2), "x", log=True)
    assert near(found.posterior["mean"], np.exp(0.125))
    with pytest.raises(LyakitError, match="negative x, by more than noise"):
        fit_population(measured_batch(tmp_path, faint - 4, 2), "x", log=True)


@pytest.mark.parametrize(("dex", "flagged"), [(0.3, False), (1.5, True)])
def test_a_mean_that_rests_on_an_unseen_tail_is_flagged(tmp_path, dex, flagged):
    values = 10 ** (dex * stats.norm.ppf((np.arange(30) + 0.5) / 30))
    found = fit_population(measured_batch(tmp_path, values, 0.05 * values[:, None]), "x", log=True)
    assert ("mean_extrapolated" in found.flags) == flagged


def test_a_signed_parameter(tmp_path, rng):
    prior = lyakit.EitherSign(lyakit.LogUniform(10, 1000), 0.01)
    seen, x = rng.normal(150, np.hypot(150, 15), 100), np.linspace(-1000, 1000, 4001)
    weights = np.exp(prior.log_density(x) + stats.norm.logpdf(x, seen[:, None], 15))
    samples = np.array([rng.choice(x, 256, p=row / row.sum()) for row in weights])
    found = fit_population(write_batch(tmp_path, samples, prior), "x").posterior
    mean, spread = exact(seen, 15, np.linspace(70, 230, 60), np.linspace(80, 220, 60))
    agrees(found["mean"], *mean, 0.4)
    agrees(found["spread"], *spread, 0.4)
    with pytest.raises(LyakitError, match="negative x"):
        fit_population(tmp_path, "x", log=True)


@pytest.fixture
def mixed(tmp_path, rng):
    """Two groups; then a row that failed, one that lacks x, one with x fixed, and a poor fit."""
    z = np.repeat([6.5, 9.0], [20, 24]) + rng.uniform(-0.3, 0.3, 44)
    samples = posterior(rng, rng.normal(np.where(z < 8, -2, 2), 0.5), 0.2, 128)
    samples[40:42], samples[42] = np.nan, 7
    return write_batch(
        tmp_path,
        samples,
        [WIDE] * 42 + [Fixed(7), WIDE],
        status=["ok"] * 40 + ["No line.", "ok", "ok", "ok"],
        flags=[""] * 43 + ["poor_fit"],
        input_z=z.astype(str),
        input_Field=np.where(z < 8, "$x^$ north", "=south"),
        chi2_red=z / 8,
    )


def test_bins_and_rows_that_are_left_out(mixed):
    found = fit_population(mixed, "x", by="z", bins=[5, 8, 10, np.inf], exclude="poor_fit")
    assert list(found.left_out.values()) == [1, 1, 1, 1]
    assert [part["count"] for part in found.bins] == [20, 20, 0]
    assert near(found.binned["mean"][0], -2)
    assert near(found.binned["mean"][1], 2)
    assert found.to_table()["label"][2] == "z from 8 to 10"
    found.save(mixed / "saved.nc")
    again = lyakit.Population.load(mixed / "saved.nc")
    assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(found.to_dict())
    halves = fit_population(mixed, "x", by="chi2_red", exclude="poorfit")
    assert [part["count"] for part in halves.bins] == [20, 21]
    assert "No row has the flag 'poorfit'" in str(halves)


@pytest.mark.parametrize("heading", ["input_galaxy", "input_Galaxy"])
def test_rows_of_one_galaxy_count_once(tmp_path, rng, heading):
    """Each of 20 galaxies has a poor row, then a good one. Two rows name no galaxy."""
    errors = np.repeat([1.0, 0.2], [20, 22])
    samples = posterior(rng, rng.normal(0, 1, 42), errors, 128)
    labels = [f"g{number}" for number in range(20)] * 2 + ["", ""]
    status = ["ok"] * 39 + ["No line.", "ok", "ok"]
    found = fit_population(write_batch(tmp_path, samples, status=status, **{heading: labels}), "x")
    kept = [19, *range(20, 39), 40, 41]
    assert found.galaxies["row"].values.tolist() == kept
    assert found.left_out == {"failed in the batch": 1, REPEATED: 19}
    alone = fit_population(write_batch(tmp_path, samples[kept]), "x")
    np.testing.assert_array_equal(found.posterior["mean"], alone.posterior["mean"])


def test_a_galaxy_keeps_its_most_telling_limit(tmp_path, rng):
    samples = posterior(rng, np.full(8, 3.0), 0.5, 128)
    none = np.nan
    upper = np.array([9, none, 6, 4, none, none, none, none])
    lower = np.array([none, none, none, none, 1, 2, 2, none])
    samples[np.isfinite(upper) | np.isfinite(lower)] = np.nan
    limits = {"x_limit_p50": upper, "x_lower_limit_p50": lower}
    write_batch(tmp_path, samples, input_galaxy=list("aabbccdd"), **limits)
    batch = xr.load_dataset(tmp_path / "results.nc")
    del batch["x"].attrs["part"]
    assert fit_population(batch, "x").galaxies["row"].values.tolist() == [1, 3, 5, 7]


def test_the_command(cli, mixed):
    status, out, _ = cli("population . --parameter x --by field --json --plot p.png -o p.nc")
    summary = json.loads(out)
    assert status == 0
    assert summary["parameters"]["mean"].keys() >= {"p16", "p50", "p84", "constraint", "unit"}
    assert [part["label"] for part in summary["bins"]] == ["field = $x^$ north", "field = =south"]
    assert r"\$x\textasciicircum{}\$" in lyakit.Population.load("p.nc").to_latex()
    assert "overwrite the input" in cli("population . --parameter x -o results.nc")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "log_nh"}, "made by toy, has no log_nh.*Available: x"),
        ({"by": "mass"}, "Unknown column 'mass'.*Field"),
        ({"by": [1, 2]}, "each of the batch's 44 rows"),
        ({"by": "z", "bins": [9, 7]}, "rising order"),
        ({"by": "z", "bins": [1, 2]}, "No bin of z holds"),
        ({"bins": 3}, "need a column"),
        ({"batch": "nowhere"}, "holds no results.nc"),
        ({"batch": STORED / "result_format2.nc"}, "not a lyakit batch"),
    ],
)
def test_bad_input_names_its_cause(mixed, options, message):
    with pytest.raises(LyakitError, match=message):
        fit_population(**{"batch": mixed, "parameter": "x"} | options)


def test_a_parameter_that_was_fixed_is_refused(tmp_path):
    with pytest.raises(LyakitError, match="5 had x fixed"):
        fit_population(write_batch(tmp_path, np.ones((5, 32)), Fixed(1)), "x")


@pytest.mark.parametrize("version", [1, 2])
def test_stored_batches(version, tmp_path):
    path = STORED / f"batch_format{version}.nc"
    found = fit_population(path, "log_nh")
    assert (found.shape["low"], found.shape["high"]) == (18, 21)
    assert found.left_out == {"failed in the batch": 1}
    found.save(tmp_path / "saved.nc")
    assert str(lyakit.Population.load(tmp_path / "saved.nc")) == str(found)
    assert "prior_not_removed" in fit_population(path, "f_esc_gas").flags


@pytest.mark.parametrize("limit", ["upper_limit", "lower_limit"])
def test_measured_widths_with_limits(tmp_path, rng, limit):
    """Gaussian lines on a flat continuum: often too faint to detect, the one or the other."""
    ew = rng.normal(2.5, 1.5, 150) if limit == "upper_limit" else rng.normal(200, 40, 150)
    # What is detected does not depend on the width.
    continuum = 1 if limit == "upper_limit" else 30 / ew[:, None]
    wavelength = 4 * lyakit.LYA + np.arange(-160.0, 160)
    line = 4 * ew[:, None] * stats.norm.pdf(wavelength, 4 * lyakit.LYA + 3.2, 2.3)
    flux = rng.normal(continuum * (1 + line), 0.8)
    dims = "galaxy", "wavelength"
    spectra = xr.Dataset(
        {"flux": (dims, flux), "error": (dims, 0.8 + 0 * flux)}, {"wavelength": wavelength}
    )
    done = lyakit.batch(
        spectra, tmp_path, method="measure", z=3, fwhm=2.5, seed=1, workers=1, progress=False
    )
    found = fit_population(done, "ew")
    assert (found.galaxies["constraint"] == limit).sum() > 30
    assert found.galaxies.sizes["galaxy"] >= 145
    assert near(found.posterior["mean"], ew.mean())
    assert float(found.posterior["mean"].std()) < 0.08 * ew.mean()
    found.plot(tmp_path / "ew.png")
