"""The WaveNet against numbers that the official code (commit 86979c3) gave for the same input.

They were recorded with benchmarks/run_official.py on the clips of `sounds.write_challenge`.
"""

import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch
import torchaudio
from support.sounds import hum, scores_in

from rotorear.features import LogMel
from rotorear.model import WaveNet

# Every third test clip, after `train.py --epochs 3 --batch-size 8` and with `seeded_checkpoint`.
TRAINED = [78.322472, 38.172108, 35.196857, 37.365597, 41.418007, 38.576336]
SEEDED = [90.976509, 42.638767, 43.924377, 43.031765, 50.151722, 41.780430]
LAYOUT_SHA256 = "4271fa63be66214f996e5247c51f47e5b6df231b9b288bffb3f3837ff1c0b617"

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def seeded_checkpoint():
    rng = np.random.RandomState(0)
    return {
        key: torch.from_numpy(rng.uniform(-1, 1, like.shape).astype("f4"))
        * (0.05 if like.ndim == 3 else 1)
        for key, like in WaveNet(128, 63).state_dict().items()
    }


def recorded_clips():
    return list(scores_in("results/baseline/test_score.csv").values())[::3]


def test_training_gives_the_official_scores_and_exports_in_the_official_layout(cli, data):
    cli.ok("run", "--epochs", 3, "--batch-size", 8, "--device", "cpu")
    assert recorded_clips() == pytest.approx(TRAINED, rel=1e-3)

    cli.ok("export", "official.pth")
    state = torch.load("official.pth", weights_only=True)
    layout = repr([(key, tuple(tensor.shape)) for key, tensor in state.items()])
    assert hashlib.sha256(layout.encode()).hexdigest() == LAYOUT_SHA256
    assert sum(tensor.numel() for tensor in state.values()) == 6_628_224
    cli.ok("test", "--model-dir", ".", "--model-path", "official.pth", "--device", "cpu")
    assert recorded_clips() == pytest.approx(TRAINED, rel=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_an_official_checkpoint_loads_as_it_is(cli, data, device):
    Path("model/baseline").mkdir(parents=True)
    torch.save(seeded_checkpoint(), "model/baseline/baseline.pth")
    cli.ok("test", "--device", device)
    assert recorded_clips() == pytest.approx(SEEDED, rel=1e-4)
    assert "size mismatch" in cli.refuses("test", "--n-mels", 64)


@pytest.mark.parametrize(
    "values", [(16000, 1024, 1024, 512, 128, 2.0), (11025, 501, 300, 160, 20, 1.0)]
)
def test_the_features_are_torchaudios(values):
    sr, n_fft, win_length, hop_length, n_mels, power = values
    audio = torch.from_numpy(np.stack([hum(0), 0 * hum(1)]))
    mel = torchaudio.transforms.MelSpectrogram(*values[:4], n_mels=n_mels, power=power)
    ours = LogMel(
        sr=sr, n_fft=n_fft, win_length=win_length, hop_length=hop_length, n_mels=n_mels, power=power
    )
    expected = torchaudio.transforms.AmplitudeToDB()(mel(audio)).mT
    torch.testing.assert_close(ours(audio), expected, rtol=0, atol=2e-5)


def test_a_network_of_another_size_is_not_exported(cli, model):
    assert "official network is fixed" in cli.refuses("export", "official.pth")


def test_an_edited_network_neither_loads_nor_writes_official_checkpoints(cli, data, monkeypatch):
    monkeypatch.setattr(torch.nn.Tanh, "forward", lambda _, x: torch.nn.functional.softsign(x))
    Path("model/baseline").mkdir(parents=True)
    torch.save(seeded_checkpoint(), "model/baseline/baseline.pth")
    assert "no longer computes what the official" in cli.refuses("test")
    cli.ok("train", "--epochs", 1)
    assert "no longer computes what the official" in cli.refuses("export", "official.pth")
