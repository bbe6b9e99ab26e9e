"""Whether a sound is the enrolled drone's, and at which of all speeds it is most like it.

It works on profiles, which every kind of model gives: spectra in dB, moved to the enrolled speed.
On their logarithmic axis, a change of speed is a shift.
"""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from rotorear.features.bands import Profile
from rotorear.monitor.records import Records

_STEP = 0.016  # between bands, in natural log of frequency; so also between the speeds tried
_SHIFTS = np.arange(-90, 76)  # from a quarter of the speed that was read to three times it
_NEAR = slice(82, 99)  # the shifts that count as that speed: up to 13%
_TEMPLATES, _NEIGHBOURS, _MOST_WINDOWS = 16, 6, 512
# The widths, in bands, of a blur that smooths away a line, a cluster of rotors, and an octave.
_LINE, _CLUSTER, _OCTAVE = 4, 3, 22
_KNEE_DB, _NOISE = 4, 0.2  # lines are compressed above the first; noise leaves about the second
_FEW_LINES = 200  # dB squared, summed over the bands: less than this proves nothing
_NEARER_SHARE = 0.3
_WHINE_HZ = 1000
_TOP_BANDS = 8  # are left out, for the anti-alias filter
_LOWEST_ORDER, _LOWEST_HZ = 1.5, 150  # below these lie rumble, and the line that imbalance lifts
_BLAS, _BLAS_LOCK = ThreadpoolController().select(user_api="blas"), threading.Lock()


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """After each small product, NumPy's idle threads would spin on the cores that torch needs."""
    with _BLAS_LOCK, _BLAS.limit(limits=1):  # the limit holds for the whole process
        yield


class Signature:
    """The enrolled drone's pattern of lines, as templates: its mean, and each manoeuvre's.

    Similarity is the correlation of the narrow lines with the best template's. Each octave is
    brought to one strength first, since the loud lines are much the same for any drone. The fit
    of a speed is the mean of that and of the correlation of whole clusters, which fix the octave.
    """

    def __init__(self, hertz: Profile, templates: Profile, rpm: float | None) -> None:
        self.templates, self._highest_db = templates, np.median(templates.max(1))
        axis = np.arange(np.log(hertz[0]), np.log(hertz[-1]), _STEP)[:-_TOP_BANDS]
        resample = np.array([np.interp(axis, np.log(hertz), x) for x in np.eye(len(hertz))], "f4")
        self._octaves = _blur(len(axis), _OCTAVE)
        self._to_lines = resample - resample @ _blur(len(axis), _LINE)
        self._to_clusters = resample @ (_blur(len(axis), _CLUSTER) - self._octaves)
        self._used = axis > np.log(lowest_hz := _LOWEST_ORDER * rpm / 60 if rpm else _LOWEST_HZ)
        self._treble = axis > np.log(_WHINE_HZ)
        # Only the octaves in which the drone has lines count, and the one above them.
        lines, mean = self._lines(templates), templates[:1]
        weights = (lines**2 @ self._octaves).mean(0) * self._used
        weights = np.maximum(weights, np.interp(axis - np.log(2), axis, weights))
        self._by_lines = _Correlator(lines, weights)
        # An unbalanced propeller has lines at every shaft order, as if it also turned slower.
        slower = np.array([np.interp(blades * hertz, hertz, mean[0]) for blades in (2, 3)], "f4")
        clusters = self._clusters(np.concatenate([mean, np.maximum(mean, slower / 2)]))
        self._by_clusters = _Correlator(clusters, np.ones_like(axis))
        # At twice the speed, such lines pass for the blade-pass harmonics, but reach further up.
        higher = (np.interp(hertz / 2, hertz, mean[0]) - mean[0] - _KNEE_DB).clip(min=0)
        higher *= hertz > 2 * lowest_hz
        self._higher = (higher / (higher @ higher + _FEW_LINES)).astype("f4")

    @classmethod
    def learn(cls, hertz: Profile, profiles: Profile, rpm: float | None) -> Signature:
        """Each further template is the mean of the windows most like one that none fits well."""
        first = cls(hertz, profiles.mean(0, keepdims=True), rpm)
        profiles = profiles[:: 1 + len(profiles) // _MOST_WINDOWS]
        lines = first._lines(profiles) * first._used
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-9
        templates, best_fit = [*first.templates], np.zeros(len(profiles))
        for _ in range(_TEMPLATES):
            nearest = np.argsort(-lines @ lines[best_fit.argmin()])[:_NEIGHBOURS]
            templates.append(profiles[nearest].mean(0))
            best_fit = np.maximum(best_fit, (lines @ lines[nearest].T).max(1))
        return cls(hertz, np.array(templates), rpm)

    @_one_blas_thread()
    def compare(self, profiles: Profile, stretch: int, records: Records) -> None:
        """Fill in the records of the last profiles. The earlier ones only add to the means."""
        stops = 1 + np.arange(len(profiles) - len(records), len(profiles))
        starts, sums = np.maximum(stops - stretch, 0), np.pad(profiles.cumsum(0), ((1, 0), (0, 0)))
        means = (sums[stops] - sums[starts]) / (stops - starts)[:, None].astype("f4")
        latest = profiles[-len(records) :]
        similarity = self._by_lines(self._lines(latest))
        fit = (similarity + self._by_clusters(self._clusters(latest))) / 2
        records["similarity"] = similarity[:, _NEAR].max(1)
        records["mean_similarity"] = self._by_lines(self._lines(means), _NEAR).max(1)
        now, steady = latest @ self._to_lines, means @ self._to_lines
        records["line_depth"] = np.minimum(now[:, self._used].std(1), steady[:, self._used].std(1))
        records["whine"] = now[:, self._treble].max(1)
        records["speed_fit"], records["best_fit"] = fit[:, _NEAR].max(1), fit.max(1)
        # A drone that is nearer, so that its highest line rises, brings faint ones out too.
        nearer = (latest.max(1, keepdims=True) - self._highest_db).clip(min=0) * _NEARER_SHARE
        records["octave_above"] = (latest - self.templates[0] - nearer) @ self._higher
        records["best_rpm"] = records["rpm"] * np.exp(_STEP * _SHIFTS[fit.argmax(1)])

    def _lines(self, profiles: Profile) -> Profile:
        lines = np.arcsinh(profiles / _KNEE_DB) @ self._to_lines
        return np.asarray(lines / np.sqrt(lines**2 @ self._octaves + _NOISE**2))

    def _clusters(self, profiles: Profile) -> Profile:
        return np.asarray(np.arcsinh(profiles.clip(min=0) / _KNEE_DB) @ self._to_clusters)


class _Correlator:
    """The weighted correlation of curves with the best of some templates, at each shift."""

    def __init__(self, templates: Profile, weights: Profile) -> None:
        scaled = templates * weights / np.sqrt(templates**2 @ weights + 1e-9)[:, None]
        source = np.arange(bands := len(weights)) - _SHIFTS[:, None]
        inside = (source >= 0) & (source < bands)
        self._weights = (weights[source % bands] * inside).astype("f4")
        shifted = (scaled[:, source % bands] * inside).swapaxes(0, 1)
        self._templates = np.ascontiguousarray(shifted, "f4")

    def __call__(self, curves: Profile, shifts: slice = slice(None)) -> Profile:
        """(n, bands) -> (n, shifts)"""
        templates, weights = self._templates[shifts], self._weights[shifts]
        products = templates.reshape(-1, curves.shape[1]) @ curves.T
        best = products.reshape(len(weights), -1, len(curves)).max(1).T
        return np.asarray(best / np.sqrt(curves**2 @ weights.T + 1e-9))


def _blur(bands: int, width: float) -> Profile:
    distance = (np.arange(bands)[:, None] - np.arange(bands)) / width
    weights = np.exp(-0.5 * distance**2) * (abs(distance) < 4)
    return np.asarray(weights / weights.sum(0), "f4")
