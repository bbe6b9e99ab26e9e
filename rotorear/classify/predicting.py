"""From clips to one probability for each class."""

from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor

from rotorear.classify.model import CHUNK, Model, Probabilities
from rotorear.classify.windows import batches
from rotorear.clips import Clips
from rotorear.runtime.progress import progress


def predict(model: Model, clips: Clips, *, screen: bool, fast: bool, peak: bool) -> Probabilities:
    """The mean over each clip's windows or, if `peak`, its window that stands out most: the least
    like the background or, without one, the surest."""
    chunks = counted(batches(clips, CHUNK // 4), len(clips.owners))
    windows = model.probabilities(chunks, screen=screen, fast=fast)
    if peak:
        height = windows[:, 1:].sum(1) if model.classes.background else windows.max(1)
        found = windows[np.lexsort((-height, clips.owners))[clips.starts]].astype(np.float64)
    else:
        found = clips.mean_by_clip(windows)
    return np.asarray(found / found.sum(1, keepdims=True))  # to float64's precision


def counted(chunks: Iterable[Tensor], total: int) -> Iterator[Tensor]:
    with progress("Classifying", total, "window") as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))
