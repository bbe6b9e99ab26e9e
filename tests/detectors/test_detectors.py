"""The contract that every registered detector keeps, and what the line detectors add to it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import ROOT
from support.sounds import RATE, SHAFT_HZ, hum, scores_in

from rotorear.audio import Recording
from rotorear.clips import Clip, FrontEnd, read_clips
from rotorear.config import load_settings
from rotorear.detectors import REGISTRY
from rotorear.detectors.base import new_detector
from rotorear.detectors.saving import load_model, save_model
from rotorear.errors import RotorearError
from rotorear.lines import FINE, LineSpectra
from rotorear.metrics import roc_auc

CPU = torch.device("cpu")
LINE_DETECTORS = ["spectral", "embedding", "rotor", "ensemble"]


def clips_of(sounds, drone="A", direction="Back", **options):
    clips = [Clip(str(n), Recording(s, RATE), drone, direction) for n, s in enumerate(sounds)]
    return read_clips(clips, RATE, **options)


def fit(name, seed=0, counts=(12, 12, 12, 12)):
    clips = [
        Clip(
            f"{shaft_hz}-{n}",
            Recording(hum(shaft_hz * 100 + n, shaft_hz=shaft_hz), RATE),
            *condition,
        )
        for count, (condition, shaft_hz) in zip(counts, SHAFT_HZ.items(), strict=True)
        for n in range(count)
    ]
    params = {"networks": 2, "rotor_networks": 1} if name == "ensemble" else {}
    settings = load_settings(
        detector=name, epochs=3, batch_size=16, n_mels=16, seed=seed, params=params
    )
    detector = new_detector(settings, CPU)
    detector.fit(read_clips(clips, RATE))
    return detector


@pytest.fixture(scope="module")
def fitted():
    return {name: fit(name) for name in REGISTRY}


PROBES = [hum(n, faulty=n >= 6) for n in range(12)]
FAULTY = np.arange(12) >= 6


@pytest.mark.parametrize("name", REGISTRY)
class TestContract:
    def test_a_score_does_not_depend_on_the_other_clips(self, fitted, name):
        together = fitted[name].score(clips_of(PROBES))
        alone = [fitted[name].score(clips_of([sound]))[0] for sound in PROBES]
        assert len(set(together)) == len(PROBES)
        np.testing.assert_allclose(alone, together, rtol=1e-4, atol=1e-3)

    def test_features_made_while_reading_give_the_same_scores(self, fitted, name):
        detector = fitted[name]
        scores = detector.score(clips_of(PROBES, front_end=detector.host_front_end()))
        np.testing.assert_array_equal(scores, detector.score(clips_of(PROBES)))
        with pytest.raises(RotorearError, match="another detector's features"):
            detector.score(clips_of(PROBES, front_end=FrontEnd("other", np.negative)))

    def test_a_saved_model_scores_the_same(self, fitted, name, tmp_path):
        save_model(fitted[name], tmp_path / "model.pth")
        loaded = load_model(tmp_path / "model.pth", load_settings(), CPU)
        assert loaded.trained_on == fitted[name].trained_on
        np.testing.assert_array_equal(
            loaded.score(clips_of(PROBES)), fitted[name].score(clips_of(PROBES))
        )

    def test_audio_to_score_is_one_call_of_the_module(self, fitted, name):
        scores = fitted[name](torch.from_numpy(np.stack(PROBES))).detach()
        np.testing.assert_allclose(
            scores, fitted[name].score(clips_of(PROBES)), rtol=1e-4, atol=1e-3
        )

    def test_the_seed_decides_the_fit(self, fitted, name):
        np.testing.assert_array_equal(
            fit(name).score(clips_of(PROBES)), fitted[name].score(clips_of(PROBES))
        )

    def test_a_stretch_of_digital_silence_gets_a_finite_score(self, fitted, name):
        sound = np.r_[hum(0), np.zeros(2 * RATE, np.float32)]
        assert np.isfinite(fitted[name].score(clips_of([sound]))).all()


@pytest.mark.parametrize("name", LINE_DETECTORS)
class TestLineDetectors:
    def test_faults_outscore_healthy_clips(self, fitted, name):
        assert roc_auc(FAULTY, fitted[name].score(clips_of(PROBES))) == 1

    @pytest.mark.parametrize("gain", [1e-3, 30])
    def test_gain_changes_nothing(self, fitted, name, gain):
        scaled = fitted[name].score(clips_of([sound * gain for sound in PROBES]))
        np.testing.assert_allclose(
            scaled, fitted[name].score(clips_of(PROBES)), rtol=1e-3, atol=1e-2
        )

    def test_an_unseen_direction_is_held_to_the_drones_nearest(self, fitted, name):
        sounds = [hum(1, shaft_hz=SHAFT_HZ["A", way]) for way in ("Back", "Front")]
        known = [fitted[name].score(clips_of(sounds, "A", way)) for way in ("Back", "Front")]
        np.testing.assert_allclose(
            fitted[name].score(clips_of(sounds, "A", "Up")), np.min(known, 0)
        )

    def test_an_unseen_drone_is_refused_by_name(self, fitted, name):
        with pytest.raises(RotorearError, match="drone 'Z', only 'A', 'B'"):
            fitted[name].score(clips_of(PROBES, "Z"))


@pytest.mark.parametrize("name", ["spectral", "ensemble"])
def test_a_condition_with_one_clip_is_usable_and_too_few_in_all_are_refused(name):
    assert roc_auc(FAULTY, fit(name, counts=(1, 12, 12, 12)).score(clips_of(PROBES))) == 1
    with pytest.raises(RotorearError, match="at least 4"):
        fit(name, counts=(1, 1, 1, 0))


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("speed", [1.0, 0.93, 1.08])
def test_a_line_lies_where_its_playback_speed_puts_it(rate, speed):
    lines = LineSpectra(rate)
    spectra = lines(torch.from_numpy(hum(0, shaft_hz=300, rate=rate))[None])
    peak = lines.hertz[lines.at_speed(spectra, speed)[0, FINE].argmax()]
    assert peak.item() == pytest.approx(600 * speed, rel=0.012)


def test_detectors_keep_their_own_folders_and_models(cli, model):
    cli.ok("run", "--detector", "spectral")
    assert len(scores_in("results/spectral/test_score.csv")) == 16
    assert not Path("results/baseline").exists()
    wrong = cli.refuses(
        "eval", "--detector", "spectral", "--model-dir", model.parent, "--model-path", model.name
    )
    assert "trained with detector wavenet" in wrong


def test_an_interrupted_ensemble_resumes_to_the_same_scores(cli, data, interrupted_after):
    flags = ("run", "--detector", "ensemble", "--epochs", 3, "--batch-size", 8, "--device", "cpu")
    flags += ("--param", "steps=2", "--param", "rotor_steps=2")
    cli.ok(*flags, "--model-dir", "straight", "--result-dir", "straight")
    with interrupted_after(27):  # into the second rotor network's second epoch
        assert cli(*flags).code == 130
    assert "Resuming after epoch 1" in cli.ok(*flags, "--resume").err
    assert scores_in("results/ensemble/test_score.csv") == scores_in("straight/test_score.csv")


@pytest.mark.parametrize("name", ["wavenet", "ensemble"])
def test_an_exported_detector_scores_alike_on_onnx_runtime(cli, fitted, name):
    import onnxruntime

    save_model(fitted[name], Path("model.pth"))
    cli.ok("export", "model.onnx", "--model", "model.pth")
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    described = json.loads(session.get_modelmeta().custom_metadata_map["rotorear"])
    number = described["conditions"].index({"drone": "B", "direction": "back"})
    [found] = session.run(None, {"audio": np.stack(PROBES), "condition": np.array(number)})
    np.testing.assert_allclose(found, fitted[name].score(clips_of(PROBES, "B")), rtol=1e-3)
