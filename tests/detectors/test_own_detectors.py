"""Users' own detectors: nothing held out changes them, and all that they learn is kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import ROOT
from support.sounds import RATE, hum, scores_in
from torch import nn

import rotorear
from rotorear.detectors.base import DetectorConfig
from rotorear.detectors.config import MelConfig
from rotorear.detectors.wavenet import WaveNetDetector
from rotorear.training import train

HEALTHY = [rotorear.Recording(hum(n), RATE) for n in range(8)]
SMALL = {"epochs": 2, "batch_size": 4, "n_mels": 8, "device": "cpu"}
NORMALISING = """\
import torch
from rotorear import Detector


class Det(Detector):
    def __init__(self, settings, device):
        super().__init__(settings, device)
        self.norm = torch.nn.BatchNorm1d(4)

    def front_end(self, audio):
        rows = self.norm(audio.view(len(audio), 4, -1).std(2))
        return rows + torch.randn_like(rows) if self.training else rows

    def learn(self, clips, checkpoints):
        self.norm.bias.data += {shift}

    def score_windows(self, rows, conditions):
        return rows.sum(1)
"""


@pytest.mark.parametrize("shift", [0, 1])
def test_run_equals_the_three_scripts_whatever_the_front_end_holds(cli, data, shift):
    Path("det.py").write_text(NORMALISING.format(shift=shift))
    cli.ok("run", "--detector", "det.py:Det", "--result-dir", "run")
    assert torch.load("model/Det/Det.pth")["state"]["norm.num_batches_tracked"] == 0
    for command in ("train", "eval", "test"):
        cli.ok(command, "--detector", "det.py:Det")
    for name in ("eval_score.csv", "test_score.csv"):
        assert scores_in(f"run/{name}") == scores_in(f"results/Det/{name}")


def test_scoring_while_learning_changes_nothing_and_puts_the_modes_back():
    class Watchful(rotorear.Detector):
        def build_networks(self):
            self.norm, self.frozen = nn.BatchNorm1d(1), nn.Dropout()

        def learn(self, clips, checkpoints):
            self.frozen.eval()
            rotorear.score(self, HEALTHY)
            self(torch.ones(2, 100))
            self.modes = self.training, self.norm.training, self.frozen.training

        def score_windows(self, audio, conditions):
            return self.norm(audio.std(1, keepdim=True))[:, 0]

    detector = rotorear.fit(HEALTHY, detector=Watchful)
    assert (detector.norm.num_batches_tracked, detector.modes) == (0, (True, True, False))


@pytest.mark.parametrize("base", [DetectorConfig, MelConfig, WaveNetDetector.config_class()])
def test_a_subclass_of_the_wavenet_keeps_its_layers_and_its_parameters(tmp_path, base):
    @dataclass(frozen=True, kw_only=True)
    class Config(base):
        offset: float = 0.0

    class Rescaled(WaveNetDetector):
        settings: Config

        def build_networks(self):
            super().build_networks()
            self.head = nn.Linear(1, 1)

        def learn(self, clips, checkpoints):
            super().learn(clips, checkpoints)
            self.head.weight.data += 3
            self.register_buffer("usual", self.rows_of(clips).mean())

        def score_windows(self, log_mel, conditions):
            errors = super().score_windows(log_mel, conditions)
            return self.head(errors[:, None])[:, 0] + self.usual + self.settings.offset

    detector = rotorear.fit(HEALTHY, detector=Rescaled, offset=2.5, blocks=1, **SMALL)
    rotorear.save(detector, tmp_path / "m.pth")
    loaded = rotorear.load(tmp_path / "m.pth", detector=Rescaled)
    assert (loaded.settings.offset, len(loaded.network.blocks)) == (2.5, 1)
    np.testing.assert_array_equal(
        rotorear.score(loaded, HEALTHY), rotorear.score(detector, HEALTHY)
    )


def test_a_subclass_that_would_lose_what_it_learnt_is_not_saved(tmp_path):
    class Forgetful(WaveNetDetector):
        gain = 1

        def learn(self, clips, checkpoints):
            self.gain = 2

        def score_windows(self, log_mel, conditions):
            return self.gain * super().score_windows(log_mel, conditions)

    with pytest.raises(rotorear.RotorearError, match="could not be loaded again"):
        rotorear.save(rotorear.fit(HEALTHY, detector=Forgetful, **SMALL), tmp_path / "m.pth")


def test_the_documented_train_call_records_the_curve():
    class Learner(rotorear.Detector):
        def build_networks(self):
            self.network = nn.Linear(10, 1)

        def learn(self, clips, checkpoints):
            features = self.rows_of(clips)[:, :10]
            self.returned = train(
                self.network, self.loss, [features], self.settings, checkpoints=checkpoints
            )

        def loss(self, rows):
            return self.network(rows).square().mean()

        def score_windows(self, audio, conditions):
            return audio.std(1)

    detector = rotorear.fit(HEALTHY, detector=Learner, **SMALL)
    assert detector.history == detector.returned
    assert len(detector.history) == 2


def test_the_centroid_example_exports(cli, data):
    named = ("--detector", f"{ROOT}/docs/examples/centroid.py:CentroidDetector")
    cli.ok("train", *named)
    assert "Wrote model.onnx" in cli.ok("export", "model.onnx", *named).out


def test_the_pretrained_example(cli, data, no_network):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ASTConfig(**sizes, intermediate_size=16, num_mel_bins=32, max_length=64)
    torch.manual_seed(0)
    extractor = transformers.ASTFeatureExtractor(num_mel_bins=32, max_length=64)
    for part in (transformers.ASTModel(config), extractor):
        part.save_pretrained("tiny")
    named = ("--detector", f"{ROOT}/docs/examples/pretrained.py:Pretrained")
    cli.ok("run", *named, "--param", "encoder=tiny")
    assert len(set(scores_in("results/Pretrained/test_score.csv").values())) == 16
    assert torch.load("model/Pretrained/Pretrained.pth")["state"]["bank"].shape == (20, 16)
