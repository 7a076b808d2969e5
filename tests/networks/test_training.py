from pathlib import Path

import numpy as np
import pytest

import lyakit
from benchmarks.common import holds
from lyakit import LyakitError
from lyakit.inference.covariance import MISFIT
from lyakit.model.quality import Quality
from lyakit.networks import training
from lyakit.networks.mock_stream import MockStream
from lyakit.networks.teaching import likelier_draws


class TwoPeaks(lyakit.Geometry):
    name = "two-peaks"
    parameters = (lyakit.Parameter("separation", 1, 5), lyakit.Parameter("height", 10, 100, True))

    def evaluate(self, values):
        half = values["separation"][:, None] / 2
        peaks = np.exp(-((abs(self.offsets) - half) ** 2) / 0.1) * (2 + np.sign(self.offsets)) / 3
        return 1 + values["height"][:, None] * peaks


class Plugin:
    @lyakit.hookimpl
    def lyakit_geometries(self):
        return [TwoPeaks]


RECIPE = """
fitter = "npe"
geometry = "two-peaks"
rough = 0
reuse = 8
quality = [{ z = [3, 3.5], instrument = "muse", snr = [20, 40] }]
network = { width = 48, depth = 2, steps = 500, batch = 64, optimizer = "soap" }
"""
TOY = {
    "fitter": "dnn",
    "ranges": {"v_exp": [50, 300]},
    "quality": [{"z": 0.3, "fwhm": 0.5, "snr": 30}],
    "reuse": 2,
    "network": {"width": 8, "depth": 1, "steps": 30, "batch": 16},
}


@pytest.mark.usefixtures("fresh_registry")
def test_a_network_is_trained_for_a_new_geometry_and_fits_with_it(cli):
    lyakit.register(Plugin())
    Path("study.toml").write_text(RECIPE)
    status, output, _ = cli("train study.toml")
    assert status == 0
    assert "separation" in output
    assert Path("study.validation.png").exists()
    truth = {"separation": 3, "height": 40}
    spectrum = lyakit.mock(
        TwoPeaks(), z=3.2, instrument="muse", snr=30, seed=1, igm="none", **truth
    )
    lyakit.write_spectrum(spectrum, "mock.nc")
    fit = "fit mock.nc --z 3.2 --method npe --network study.nc -o fit.nc --seed 1"
    assert cli(fit, "--geometry", "two-peaks")[0] == 0
    result = lyakit.load_result("fit.nc")
    assert holds(result, "separation", 3, 0.99)
    assert result.posterior["separation"].std() < 4 / np.sqrt(12) / 3  # A third of the prior's.
    assert "is for two-peaks, not for thin-shell" in cli(fit)[2]
    assert "exists" in cli("train study.toml")[2]


def test_a_killed_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "STEPS_PER_ROUND", 10)
    whole = lyakit.Network.load(lyakit.train_network(TOY, tmp_path / "whole.nc", workers=1))
    rounds = []

    def interrupted(items, *_):
        for item in items:
            rounds.append(item)
            if rounds == [0, 10]:
                raise KeyboardInterrupt
            yield item

    monkeypatch.setattr(training, "progress_of", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lyakit.train_network(TOY, tmp_path / "broken.nc")
    resumed = lyakit.Network.load(lyakit.train_network(TOY, tmp_path / "broken.nc", workers=2))
    assert rounds == [0, 10, 10, 20]
    np.testing.assert_allclose(resumed.perceptron.layers[0][0], whole.perceptron.layers[0][0], 1e-4)


def test_numpy_predicts_what_keras_does():
    model = training.keras_perceptron(7, 3, training.Schedule(width=16, depth=3), seed=1)
    inputs = np.random.default_rng(1).normal(0, 3, (20, 7)).astype("f4")
    np.testing.assert_allclose(training.from_keras(model)(inputs), model(inputs), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fitter": "mcmc"}, "not a network"),
        ({"netwrok": {}}, "'netwrok'. Did you mean 'network'"),
        ({"ranges": {"v_ex": [1, 2]}}, "v_ex"),
        ({"quality": [{"z": 3, "fwhm": 1, "snr": 9, "igm": True}]}, "ignores the IGM"),
        ({"quality": [{"z": 1, "instrument": "muse", "snr": 9}]}, "muse sees Lyα from z = 2.8"),
    ],
)
def test_a_faulty_recipe_is_refused_before_any_work(change, message, tmp_path):
    with pytest.raises(LyakitError, match=message):
        lyakit.train_network(TOY | change, tmp_path / "network.nc")
    assert not list(tmp_path.iterdir())


def test_the_likelihood_corrects_a_network_s_draws_towards_the_exact_posterior():
    fitter, geometry = lyakit.load_fitter("npe"), lyakit.load_geometry("thin-shell")
    network, priors = fitter.trained(geometry)
    quality = Quality(z=0.3, resolution=5000, snr=10)
    stream = MockStream([quality], geometry, priors, misfits=True, lookalikes=[geometry])
    groups = (stream.group(np.random.default_rng(seed)) for seed in range(99))
    mocks = next(next(group for group in groups if group.model.misfit == MISFIT).mocks())
    present = np.array([*(name in priors for name in network.parameters), True])
    outputs = network.perceptron(fitter.inputs(mocks.cutouts))
    means = []
    for shift in (0, 0.2):  # Of every component's log_nh, in standard deviations of its prior.
        outputs.reshape(len(outputs), 10, -1)[..., 2] += shift
        draws, density = fitter.propose(outputs, present, np.random.default_rng(1))
        taught = likelier_draws(mocks, priors, network.parameters, draws, density)
        means.append([draws[..., 1].mean(), taught[:, 1].mean()])
    drawn, learnt = np.diff(means, axis=0)[0]
    assert drawn > 0.04
    assert abs(learnt) < drawn / 3


def test_a_recipe_with_lookalikes_trains_npe_alone(tmp_path):
    recipe = TOY | {"lookalikes": ["clumpy"]}
    with pytest.raises(LyakitError, match="takes no lookalikes"):
        lyakit.train_network(recipe, tmp_path / "dnn.nc")
    path = lyakit.train_network(recipe | {"fitter": "npe"}, tmp_path / "npe.nc", progress=False)
    assert np.isfinite(lyakit.Network.load(path).history).all()
