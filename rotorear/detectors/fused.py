"""Finished detectors as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rotorear.clips import Clips, Condition
from rotorear.config import load_settings, short_name
from rotorear.detectors.base import Detector, Scores
from rotorear.detectors.calibrated import (
    group_numbers,
    means_and_spreads,
    rows_of_groups,
    score_by_condition,
)
from rotorear.detectors.config import DetectorConfig
from rotorear.detectors.saving import model_content, restore_model
from rotorear.errors import RotorearError
from rotorear.training import Checkpoints


@dataclass(frozen=True, kw_only=True)
class FusedConfig(DetectorConfig):
    weights: tuple[float, ...] = ()  # one for each member


class FusedDetector(Detector):
    """A weighted mean of the scores of several finished detectors.

    Each member's score is counted in standard deviations from its mean over the training clips of
    the same drone and direction. No eval or test clip enters that scale.
    """

    settings: FusedConfig
    centres: Tensor  # (group, member), as in `CalibratedDetector`
    spreads: Tensor

    def __init__(self, settings: FusedConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.members: Any = nn.ModuleList()

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        if not self.members:
            raise RotorearError(
                "fused is not trained: `rotorear fuse` makes it from finished runs."
            )
        scores = self._member_scores(clips, are_training_clips=True)
        scales = scores.std(0, correction=0)
        for member, scale, size in zip(self.members, scales, scores.abs().amax(0), strict=True):
            if scale <= 1e-6 * size:
                raise RotorearError(
                    f"{member.settings.detector} gives all the training clips one score, which "
                    "leaves it no scale. Nearest neighbours do, unless they skip the clip itself."
                )
        groups = group_numbers([clip.condition for clip in clips], self.trained_conditions)
        centres, spreads = means_and_spreads([scores[g] / scales for g in rows_of_groups(groups)])
        self.register_buffer("centres", centres * scales)
        self.register_buffer("spreads", spreads * scales)

    def score(self, clips: Clips) -> Scores:
        """By clip rather than by window, since the members' rates and windows may differ."""
        scores, conditions = self._member_scores(clips), [clip.condition for clip in clips]
        fused = score_by_condition(self._combine, scores, conditions, self.trained_conditions)
        return fused.cpu().double().numpy()

    def score_windows(self, audio: Tensor, conditions: Sequence[Condition]) -> Tensor:
        scores = [m.score_windows(m.front_end(audio), conditions) for m in self._alike_members()]
        stacked = torch.stack(scores, 1)
        return score_by_condition(self._combine, stacked, conditions, self.trained_conditions)

    def forward(self, audio: Tensor, group: Any = 0) -> Tensor:
        scores = torch.stack([member(audio, group) for member in self._alike_members()], 1)
        # An export passes a tensor, and torch 2.11 cannot trace indexing by one.
        number: Any = group.item() if isinstance(group, Tensor) else group
        return self._combine(scores, number)

    def embed_windows(self, audio: Tensor) -> Tensor:
        return torch.cat([m.embed_windows(m.front_end(audio)) for m in self._alike_members()], 1)

    def state(self) -> dict[str, Any]:
        members = [model_content(member) for member in self.members]
        return {"members": members, "centres": self.centres.cpu(), "spreads": self.spreads.cpu()}

    def restore(self, state: dict[str, Any]) -> None:
        for content in state["members"]:
            name = Path(f"The member {content['settings']['detector']}")
            self.members.append(restore_member(content, name, self.member_classes, self.device))
        for key in ("centres", "spreads"):
            self.register_buffer(key, state[key].to(self.device))

    def networks(self) -> list[nn.Module]:
        return [network for member in self.members for network in member.networks()]

    def _combine(self, scores: Tensor, group: int) -> Tensor:
        weights = scores.new_tensor(self.settings.weights)
        return (scores - self.centres[group]) / self.spreads[group] @ weights / weights.sum()

    def _member_scores(self, clips: Clips, *, are_training_clips: bool = False) -> Tensor:
        scores = []
        for member in self.members:
            same_form = (member.settings.sr, member.settings.window) == (clips.rate, clips.window)
            audio = replace(clips, front_end_key=None)  # this detector's rows are the audio itself
            windows = audio if same_form else member.read_clips(list(clips))
            if are_training_clips:
                _require_trained_on(member, windows)
            scores.append(member.score(windows))
        return torch.tensor(np.stack(scores, 1), dtype=torch.float32, device=self.device)

    def _alike_members(self) -> Any:
        if len({(member.settings.sr, member.settings.window) for member in self.members}) > 1:
            raise RotorearError(
                "Its members differ in rate or window, so it takes only whole clips."
            )
        return self.members


def _require_trained_on(member: Detector, clips: Clips) -> None:
    """As far as the member records it: an official checkpoint records nothing."""
    digest = member.provenance.get("data_sha256", clips.digest_with_conditions)
    if digest != clips.digest_with_conditions or member.trained_on not in ({}, clips.fingerprints):
        raise RotorearError(
            f"{member.settings.detector} was trained on other clips than these. Only runs on the "
            "same data can be fused; if they are, point --train-dir at their training clips."
        )


def restore_member(
    content: dict[str, Any], path: Path, classes: Sequence[type[Detector]], device: torch.device
) -> Detector:
    """A user's class must be among `classes`. Of namesakes, the one that fits is taken."""
    name = content["settings"].get("detector", "")
    refusal = RotorearError(
        f"{path} needs the code of {name}, which is not built in. If you trust that code, name it "
        "with --members FILE.py:CLASS, or with members= in Python."
    )
    candidates: list[Any] = [kind for kind in classes if kind.__name__ == short_name(name)]
    for kind in candidates if ":" in name else [name or "wavenet"]:
        try:
            return restore_model(
                content, path, load_settings(detector=kind, members=classes), device
            )
        except RotorearError as error:
            refusal = error
    raise refusal
