from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import lyakit
from lyakit import testing
from lyakit.registry import installed
from lyakit.testing.trials import SHELL

CHECKS = {
    kind: getattr(testing, f"check_{kind}")
    for kind in ("geometry", "degrader", "fitter", "estimator")
}
# These need a file or an extra, and are checked with their other tests.
ELSEWHERE = ("tabulated", "nn-uniform", "nn-bright", "nautilus")
SHIPPED = [
    (part.kind, part.name)
    for part in installed().parts
    if part.kind in CHECKS and part.name not in ELSEWHERE
]


@pytest.mark.parametrize(("kind", "name"), SHIPPED)
def test_shipped_plugins_keep_the_contract(kind, name):
    CHECKS[kind](name)


def test_a_scattered_igm_keeps_the_contract():
    testing.check_degrader(lyakit.load_degrader("igm", model="scatter"))


def part(interface, method, function, **attributes):
    namespace = {"name": "faulty", method: lambda self, *arguments: function(*arguments)}
    return type("Faulty", (interface,), namespace | attributes)


def geometry(evaluate, name="height"):
    return part(lyakit.Geometry, "evaluate", evaluate, parameters=(lyakit.Parameter(name, 0, 1),))


def degrader(step, stage=lyakit.Stage.REST_FRAME):
    return part(lyakit.Degrader, "prepare", lambda spectrum: step, stage=stage)


def dimmer(by):
    """A vectorised degrader that divides each spectrum's models by its entry in `by(fwhm)`."""

    def prepare(spectrum):
        factors = by(np.atleast_2d(spectrum["fwhm"])[:, 0])
        return lambda b: replace(
            b, flux=b.flux / factors.repeat(len(b.flux) // factors.size)[:, None]
        )

    return part(lyakit.Degrader, "prepare", prepare, stage=lyakit.Stage.REST_FRAME, vectorised=True)


def fitter(draw):
    def fit(spectra, model, priors, seed):
        return xr.Dataset({name: ("sample", draw(prior)) for name, prior in priors.items()})

    return part(lyakit.Fitter, "fit", fit)


def at_the_peak(gas):
    """A fitter whose z is just to the blue of the peak, with the gas `gas(name, prior, rng)`."""

    def fit(spectra, model, priors, seed):
        rng = np.random.default_rng([seed, spectra.sizes["wavelength"], int(1e4 * spectra.z)])
        values = {name: gas(name, prior, rng) for name, prior in priors.items() if name != "z"}
        values["z"] = rng.normal(spectra.attrs["z"] - 0.003, 3e-4, 200)
        return xr.Dataset({name: ("sample", column) for name, column in values.items()})

    return part(lyakit.Fitter, "fit", fit)


def best_of_prior(spectra, model, priors, seed):
    posterior = lyakit.Posterior(spectra, model, priors)
    points = np.random.default_rng(seed).random((5000, len(posterior.free)))
    best = np.argsort(sum(posterior.evaluate(points)))[-20:]
    return xr.Dataset({name: ("sample", v) for name, v in posterior.values(points[best]).items()})


def of_many(change):
    """A sound fitter, whose `fit_many` passes the samples of log_nh through `change`."""

    def fit_many(self, *problem):
        samples = lyakit.Fitter.fit_many(self, *problem)
        samples.values["log_nh"] = change(samples.values["log_nh"])
        return samples

    return part(lyakit.Fitter, "fit", best_of_prior, fit_many=fit_many)


def with_one_seed(spectra, model, priors, seed):
    return best_of_prior(spectra, model, priors, 1)


def of_one_spectrum(spectra, model, priors, seed):
    return best_of_prior(spectra.dropna("wavelength"), model, priors, seed)


def estimator(estimate):
    return part(lyakit.RedshiftEstimator, "estimate", estimate)


def vectorised(estimate_lines):
    return part(lyakit.VectorisedEstimator, "estimate_lines", estimate_lines)


ONES, SHARES = np.ones(449), np.random.default_rng(1).random(200)


@pytest.mark.parametrize(
    ("kind", "plugin", "fault"),
    [
        ("geometry", geometry(lambda v: ONES), "gave shape"),
        (
            "geometry",
            geometry(lambda v: np.outer(np.where(v["height"] > 0, 1, np.nan), ONES)),
            "NaN",
        ),
        (
            "geometry",
            geometry(lambda v: np.outer(v["height"] / v["height"].max(), ONES)),
            "affect each",
        ),
        ("geometry", geometry(lambda v: np.outer(-v["height"], ONES)), "negative"),
        ("geometry", geometry(lambda v: np.outer(v["z"], ONES), "z"), "named 'z'"),
        ("degrader", degrader(lambda b: replace(b, flux=b.flux[:, 1:])), "shape"),
        (
            "degrader",
            degrader(lambda b: replace(b, flux=np.divide(b.flux, 2, b.flux))),
            "changes the",
        ),
        (
            "degrader",
            degrader(lambda b: replace(b, flux=np.random.normal(b.flux))),
            "another result",
        ),
        ("fitter", fitter(lambda prior: prior.quantile(np.random.random(9))), "same seed"),
        ("fitter", fitter(lambda prior: np.full(9, 3.0)), "outside its prior"),
        ("fitter", fitter(lambda prior: prior.quantile(np.full(9, 0.01))), "misses"),
        ("fitter", fitter(lambda prior: prior.quantile(SHARES)), "ignores the data"),
        ("fitter", fitter(lambda prior: prior.quantile(np.full(9, 0.5))), "ignores the data"),
        ("fitter", at_the_peak(lambda _, prior, rng: prior.quantile(rng.random(200))), "ignores"),
        ("fitter", at_the_peak(lambda name, *_: np.full(200, SHELL[name])), "ignores"),
        ("fitter", of_many(lambda x: 0.8 * x + 0.2 * x.mean(axis=0)), "affect each other"),
        ("fitter", part(lyakit.Fitter, "fit", with_one_seed), "ignores its seed"),
        ("fitter", part(lyakit.Fitter, "fit", of_one_spectrum), "breaks on a joint fit"),
        ("degrader", dimmer(lambda fwhm: fwhm[:1]), "is vectorised, but"),
        ("degrader", degrader(lambda b: replace(b, error=0 * b.flux), lyakit.Stage.NOISE), "error"),
        ("geometry", geometry(lambda v: v["height"] * lyakit.Geometry.offsets), "ValueError"),
        ("estimator", estimator(lambda s: 3.0), "no DataArray"),
        ("estimator", estimator(lambda s: xr.DataArray(3.0)), "misses"),
        ("estimator", estimator(lambda s: xr.DataArray(3.01)), "misses"),
        (
            "estimator",
            vectorised(lambda lines: 0.9 * lines.z + 0.1 * lines.z.mean()),
            "affect each",
        ),
        ("estimator", estimator(lambda s: 3 + s["flux"].max() / 1e4), "flux unit"),
    ],
)
def test_faults_are_named(kind, plugin, fault):
    with pytest.raises(AssertionError, match=f"'faulty'.*{fault}"):
        CHECKS[kind](plugin)


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [
        ("degrader", dimmer(lambda fwhm: fwhm)),
        ("fitter", of_many(lambda samples: samples)),
        ("fitter", part(lyakit.Fitter, "fit", of_one_spectrum, fits_jointly=False)),
        ("estimator", estimator(lambda spectra: spectra["flux"].idxmax() / lyakit.LYA - 1)),
        ("estimator", vectorised(lambda lines: lines.z)),
    ],
)
def test_the_same_plugins_pass_without_their_faults(kind, plugin):
    CHECKS[kind](plugin)


def test_a_fitter_is_checked_on_a_geometry_with_parameters_of_its_own():
    class Bump(lyakit.Geometry):
        name = "bump"
        parameters = (lyakit.Parameter("width", 0.3, 1.5), lyakit.Parameter("height", 5, 50))

        def evaluate(self, values):
            width, height = (values[name][:, None] for name in ("width", "height"))
            return 1 + height * np.exp(-0.5 * (self.offsets / width) ** 2)

    testing.check_fitter("mcmc", Bump())


@pytest.mark.parametrize("name", installed().names("instrument"))
def test_shipped_instruments_keep_the_contract(name):
    testing.check_instrument(name)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"low": 0.6, "high": 0.9}, "in Å"),
        ({"fwhm": lambda wavelength: 4000}, "resolving power of 1.88"),
        ({"fwhm": lambda wavelength: 7000 - wavelength}, "not positive"),
        ({"frame": "vac"}, "frame"),
    ],
)
def test_an_instruments_faults_are_named(change, fault):
    sound = lyakit.Instrument("faulty", 6000, 9000, lambda wavelength: 2.0, "its manual")
    testing.check_instrument(sound)
    with pytest.raises(AssertionError, match=f"'faulty'.*{fault}"):
        testing.check_instrument(replace(sound, **change))


class Finch(lyakit.Reader):
    name = "faulty"

    def matches(self, file):
        return file.content.startswith(b"FINCH")

    def read(self, file):
        ones = np.ones(50)
        return lyakit.Columns.of({"wavelength": np.arange(7000, 7050), "flux": ones, "error": ones})


@pytest.mark.parametrize(
    ("method", "function", "fault"),
    [
        ("matches", lambda _, file: True, "claims a text table"),
        ("matches", lambda _, file: False, "does not match its file"),
        ("matches", lambda _, file: "FINCH" in file.content.decode(), "fails when asked"),
        ("read", lambda _, file: lyakit.Columns.of({"a": [1.0]}), "Cannot read"),
    ],
)
def test_a_readers_faults_are_named(method, function, fault, tmp_path):
    (path := tmp_path / "example.finch").write_text("FINCH", "utf-8")
    testing.check_reader(Finch, path)
    with pytest.raises(AssertionError, match=fault):
        testing.check_reader(type("Faulty", (Finch,), {method: function}), path)
    assert "faulty" not in installed().names("reader")


def test_no_shipped_reader_claims_or_fails_on_other_formats(tmp_path):
    lyakit.write_spectrum(lyakit.mock(z=3, fwhm=1, snr=9, **SHELL), path := tmp_path / "mock.txt")
    testing.check_reader("text", path)
    for name in set(installed().names("reader")) - {"text"}:
        with pytest.raises(AssertionError, match="does not match its file"):
            testing.check_reader(name, path)


@pytest.mark.parametrize("stage", lyakit.Stage)
def test_a_degrader_that_changes_nothing_passes_at_every_stage(stage):
    members = {"name": "nothing", "stage": stage, "prepare": lambda self, _: lambda batch: batch}
    testing.check_degrader(type("Nothing", (lyakit.Degrader,), members))
