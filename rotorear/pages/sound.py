"""Audio on a page: to look at, and to listen to."""

import io

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rotorear.audio import Samples, to_mono

_FFT = 2048
_MP3_RATE = 16000


def spectrogram(audio: Samples, rate: int, hertz: NDArray[np.float32], hop: int) -> Samples:
    """(frames, bands) in dB, of each band's strongest bin; leading axes of `audio` are kept."""
    frames = sliding_window_view(audio, _FFT, axis=-1)[..., ::hop, :]
    magnitudes = abs(np.fft.rfft(frames * np.hanning(_FFT).astype(np.float32)))
    bins = np.round(hertz * _FFT / rate).astype(int)
    bands = np.maximum.reduceat(magnitudes[..., : bins[-1] + 1], bins, axis=-1)
    return np.asarray(20 * np.log10(bands + 1e-7), np.float32)


def as_mp3(audio: Samples, rate: int) -> bytes:
    """At a level to listen at, and about 4 kB a second."""
    import soundfile

    audio = np.concatenate([*to_mono([((audio - audio.mean())[:, None], rate)], _MP3_RATE)])
    audio *= min(0.1 / (audio.std() + 1e-9), 0.9 / (abs(audio).max() + 1e-9))
    options = {"format": "MP3", "compression_level": 0.85, "bitrate_mode": "CONSTANT"}
    soundfile.write(file := io.BytesIO(), audio, _MP3_RATE, **options)
    return file.getvalue()
