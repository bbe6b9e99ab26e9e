"""A user's detector, written against the docs of the first release."""

import torch

from rotorear.detectors.calibrated import CalibratedDetector, means_and_spreads
from rotorear.features import LogMel


class MelDetector(CalibratedDetector):
    """Scores the mean log-mel spectrum."""

    def front_end(self, audio):
        keys = ("sr", "n_fft", "win_length", "hop_length", "n_mels", "power")
        log_mel = LogMel(**{key: getattr(self.settings, key) for key in keys}).to(self.device)
        return log_mel(audio).mean(1)

    def fit_statistics(self, spectra, groups, checkpoints):
        means, spreads = means_and_spreads(self.map_groups(lambda x, _: x, spectra, groups))
        self.tensors = {"means": means, "scales": spreads}

    def statistics(self, spectra, group):
        fitted = {key: tensor[group] for key, tensor in self.tensors.items()}
        return torch.linalg.norm((spectra - fitted["means"]) / fitted["scales"], dim=1)[:, None]
