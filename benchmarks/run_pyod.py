"""Fit PyOD's audio detector to DATA/train, and score DATA/eval and DATA/test.

It needs `pip install "pyod[audio]"`.
"""

import sys
from pathlib import Path

from pyod.models.embedding import EmbeddingOD


def clips(split: str) -> list[str]:
    return sorted(map(str, Path(sys.argv[1], split).glob("*.wav")))


if __name__ == "__main__":
    detector = EmbeddingOD.for_audio("balanced").fit(clips("train"))
    for split in ("eval", "test"):
        print(*detector.decision_function(clips(split)))
