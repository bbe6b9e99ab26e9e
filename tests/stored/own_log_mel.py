"""A user's detector that keeps a `LogMel` as a layer, whose buffers the release stored with it."""

from rotorear import Detector
from rotorear.features import LogMel


class LayerDetector(Detector):
    def __init__(self, settings, device):
        super().__init__(settings, device)
        keys = ("sr", "n_fft", "win_length", "hop_length", "n_mels", "power")
        self.features = LogMel(**{key: getattr(settings, key) for key in keys})

    def front_end(self, audio):
        return self.features(audio).mean(1)

    def learn(self, clips, checkpoints):
        self.register_buffer("centre", self.rows_of(clips).mean(0))

    def score_windows(self, rows, conditions):
        return (rows - self.centre).square().mean(1)
