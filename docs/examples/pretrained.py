from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoFeatureExtractor, AutoModel

from rotorear.clips import Clips, Condition
from rotorear.detectors.base import Detector, DetectorConfig
from rotorear.training import Checkpoints


@dataclass(frozen=True, kw_only=True)
class Config(DetectorConfig):
    encoder: str = "MIT/ast-finetuned-audioset-10-10-0.4593"  # a Hugging Face name, or a folder
    layer: int = -1
    neighbours: int = 2


class Pretrained(Detector):
    """Scores a clip by its cosine distance from the nearest training clips, in the time-averaged
    activations of one layer of a frozen, pretrained audio encoder."""

    settings: Config

    def __init__(self, settings: Config, device: torch.device) -> None:
        super().__init__(settings, device)
        self.extractor = AutoFeatureExtractor.from_pretrained(settings.encoder)
        model = AutoModel.from_pretrained(settings.encoder, dtype=torch.float32)
        self.encoder = model.get_encoder() if model.config.is_encoder_decoder else model

    def front_end(self, audio: Tensor) -> Tensor:
        rate = self.settings.sr  # the extractor refuses a rate other than its own
        inputs = self.extractor(list(audio.cpu().numpy()), sampling_rate=rate, return_tensors="pt")
        layers = self.encoder(**inputs.to(self.device), output_hidden_states=True).hidden_states
        embeddings: Tensor = layers[self.settings.layer].mean(1)
        return embeddings

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        self.bank = self.rows_of(clips).to(self.device)

    def score_windows(self, embeddings: Tensor, conditions: Sequence[Condition]) -> Tensor:
        mean, spread = self.bank.mean(0), self.bank.std(0) + 1e-6
        queries, bank = (F.normalize((rows - mean) / spread) for rows in (embeddings, self.bank))
        distances = 1 - queries @ bank.T
        distances[distances < 1e-4] = 2  # `fuse` scores the training clips: skip the clip itself
        return distances.topk(self.settings.neighbours, largest=False).values.mean(1)

    def state(self) -> dict[str, Any]:
        return {"bank": self.bank.cpu()}  # the encoder is frozen, so its name is enough

    def restore(self, state: dict[str, Any]) -> None:
        self.bank = state["bank"].to(self.device)
