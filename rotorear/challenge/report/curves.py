"""The points behind the page's charts and the technical report's figures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rotorear.challenge.metric import Scored

Points = NDArray[np.float64]


def roc(clips: Sequence[Scored]) -> list[Points]:
    """False and true positive rates at each distinct threshold."""
    thresholds = np.unique([clip.score for clip in clips])[::-1]
    rates = []
    for faulty in (False, True):
        scores = np.sort([clip.score for clip in clips if clip.faulty == faulty])
        rates.append(np.r_[0, 1 - scores.searchsorted(thresholds) / len(scores)])
    return rates


def histograms(clips: Sequence[Scored]) -> list[Points]:
    """The bins' edges, then the healthy and the faulty clips in each."""
    scores, faulty = np.array([c.score for c in clips]), np.array([c.faulty for c in clips])
    scores = scores.clip(*np.percentile(scores, [0.5, 99]))  # outliers join the outer bins
    edges = np.histogram_bin_edges(scores, 28)
    return [edges, *(np.histogram(scores[own], edges)[0] * 1.0 for own in (~faulty, faulty))]
