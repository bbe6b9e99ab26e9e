"""What faults add to a rotor's sound, each in a physical unit and against the healthy sound."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.lines.orders import POOL, OrderSpectra, Spectra, Spectrum, dilate, pooled, to_db
from rotorear.lines.orders import to_power as power


class Imbalance(nn.Module):
    """What has been added at the orders between the blade-pass harmonics, in dB against those.

    Equal blades cancel there. Both figures are means over several orders: unequal blades lift them
    all, where a resonance of the frame or a tone of the background lifts one.
    """

    healthy: Tensor  # (2, orders): the power of the lines, and of the floor
    healthy_peaks: Tensor  # (orders,) dB

    _REACH = 0.13
    _NOISE_KEPT = 0.2  # of the floor: about what is left of noise when its mean is subtracted

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.blades = orders, orders.config.blades
        self.between = [order for order in range(1, 8) if order % self.blades][:4]
        self.reach = orders.span(self._REACH)
        self.register_buffer("healthy", torch.ones(2, 3))
        self.register_buffer("healthy_peaks", torch.zeros(4))

    def learn(self, spectra: Spectra, shaft: Tensor) -> None:
        peak, rotors, free = self._rotors(spectra.fine, shaft)
        self.healthy = torch.stack(self._powers(spectra.steady, shaft, free)).median(1).values
        level = self._lines(spectra.fine, shaft, peak)[0] - 100 * (1 - free * rotors[:, None])
        self.healthy_peaks = level.amax(2).median(0).values

    def forward(self, spectra: Spectra, shaft: Tensor) -> tuple[Tensor, Tensor]:
        """The rise in power of all rotors together, which holds however their speeds wander; and
        the height of one steady rotor's new lines, which shows a far weaker imbalance."""
        peak, rotors, free = self._rotors(spectra.fine, shaft)
        lines, floor = self._powers(spectra.steady, shaft, free)
        doubt = torch.maximum(self.healthy[1], self._NOISE_KEPT * floor)
        rise = (to_db(lines + doubt) - to_db(self.healthy[0] + doubt)).clamp(min=0.0).mean(1)
        level, floor = self._lines(spectra.fine, shaft, peak)
        new = (level - torch.maximum(floor + 3, self.healthy_peaks[:, None])).clamp(0.0, 8.0)
        return rise, ((new * free).sum(1) / free.sum(1).clamp(min=3.0) * rotors).amax(1)

    def _powers(self, steady: Spectrum, shaft: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
        """Of the lowest three orders' lines and floor, over that of two blade-pass harmonics."""
        orders = [self.blades, 2 * self.blades, *self.between[:3]]
        level, floor = (power(self.orders.around(x, shaft, orders, self.reach)) for x in steady)
        blade_pass = torch.maximum((level - floor).mean(2), floor.mean(2) / 2)[:, :2].sum(1, True)
        lines = (level - 1.2 * floor).clamp(min=0.0)[:, 2:] * free[:, :3]
        return lines.mean(2) / blade_pass, floor[:, 2:].mean(2) / blade_pass

    def _lines(self, fine: Spectrum, shaft: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
        level, floor = (self.orders.around(x, shaft, self.between, self.reach + 1) for x in fine)
        return F.avg_pool1d(level, 3, 1) - peak[:, None], floor[:, :, 1:-1] - peak[:, None]

    def _rotors(self, fine: Spectrum, shaft: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The highest blade-pass line, the places of all of them, and the places in those orders
        on which no blade-pass harmonic of a faster or slower rotor falls."""
        axis, wide = self.orders, self.orders.span(0.18)
        level, floor = (axis.around(x, shaft, [self.blades], wide)[:, 0] for x in fine)
        peak, margin = level.amax(1, True), axis.offset(8)
        rotors = F.pad(((level > floor + 8) & (level > peak - 25)).float(), (margin, margin))

        def moved(bands: int) -> Tensor:
            start = margin + wide - self.reach + bands
            return rotors[:, start : start + 2 * self.reach + 1]

        taken = []
        for order in self.between:
            below = order // self.blades * self.blades
            beside = [
                axis.offset(order) - axis.offset(k) for k in (below, below + self.blades) if k
            ]
            taken.append(torch.stack([moved(bands) for bands in beside]).amax(0))
        return peak, moved(0), 1 - torch.stack(taken, dim=1)


class SpeedPattern(nn.Module):
    """The percentage of the blade-pass lines that lie where no healthy window had them.

    Each manoeuvre has its own pattern of speeds. A window is laid over the healthy ones at every
    common speed, and only lines that neither's noise could hide are counted.
    """

    examples: Tensor  # (examples, 2, harmonics, places): levels, and what could be hidden
    centres: Tensor  # (examples,): the rotors' mean speed, in bands from the middle place

    _HARMONICS, _CANDIDATES = 3, 12
    _REACH, _SHIFT = 0.2, 0.06
    _SLACK, _SLACK_DB = 0.008, 3  # by which a healthy line may move, and grow
    _PEAK_DB = 1.5
    _LINE_DB, _TONES_DB, _RANGE_DB, _FULL_DB = 5.0, 5.0, 32.0, 10.0

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders = orders
        self.reach, self.shift = orders.span(self._REACH), orders.span(self._SHIFT)
        self.register_buffer("examples", torch.zeros(1, 2, self._HARMONICS, 2 * self.reach + 1))
        self.register_buffer("centres", torch.zeros(1))

    def learn(self, fine: Spectrum, cluster: Tensor, mean_speed: Tensor) -> None:
        self.examples = self._measure(fine, cluster, self.reach)
        self.centres = mean_speed - cluster

    def forward(self, fine: Spectrum, cluster: Tensor) -> tuple[Tensor, Tensor]:
        """The percentage, and the mean speed of the examples that fit best, laid over it."""
        own, places = self._measure(fine, cluster, self.reach + self.shift), 2 * self.reach + 1
        steps = torch.arange(places, device=own.device)
        shifts = torch.arange(2 * self.shift + 1, device=own.device)
        # A correlation finds the few candidates that are worth the exact comparison.
        shifted = _lines(own)[:, :, shifts[:, None] + steps].transpose(1, 2).flatten(2)
        fits = shifted @ F.normalize(_lines(self.examples).flatten(1)).T
        best = fits.flatten(1).topk(self._CANDIDATES).indices
        shift, example = best // len(self.examples), best % len(self.examples)
        own, examples = self._with_slack(own), self._with_slack(self.examples)
        bands = (shift[..., None] + steps).flatten(1)[:, None, None]
        own = own.gather(3, bands.expand(-1, 3, self._HARMONICS, -1)).unflatten(3, (-1, places))
        level, hidden, allowed = own.permute(1, 0, 3, 2, 4).unbind(0)
        their_level, their_hidden, their_allowed = examples[example].unbind(2)
        # A background that was not enrolled has tones of its own, a little above its floor.
        tones = (hidden - their_hidden).mean(3, True).clamp(0.0, self._TONES_DB)
        hidden = torch.maximum(hidden, their_hidden)

        def above(lines: Tensor, limit: Tensor) -> Tensor:
            return (lines - limit).clamp(0.0, self._FULL_DB).sum((2, 3))

        def peaks(lines: Tensor, with_slack: Tensor) -> Tensor:
            """Gusts widen a line, but only a rotor at another speed makes a new peak."""
            return lines - 100 * (lines < with_slack - self._SLACK_DB - self._PEAK_DB)

        new = above(peaks(level, allowed), torch.maximum(hidden + tones, their_allowed))
        moved = new + above(peaks(their_level, their_allowed), torch.maximum(hidden, allowed))
        heard = above(level, hidden) + above(their_level, hidden) + 10 * self._FULL_DB
        shares, nearest = (100 * moved / heard).topk(5, largest=False)
        speeds = (self.centres[example] + shift - self.shift).gather(1, nearest)
        return shares[:, 0], cluster + speeds.topk(3).values[:, 2]  # the median of five

    def _measure(self, fine: Spectrum, cluster: Tensor, reach: int) -> Tensor:
        """Each harmonic is measured from its own peak, which takes out the microphone's colour."""
        orders = [self.orders.config.blades * h for h in range(1, self._HARMONICS + 1)]
        level, floor = (self.orders.around(x, cluster, orders, reach) for x in fine)
        outer = reach - self.reach + self.shift
        peak = level[:, :, outer:-outer].amax(2, True)
        hidden = (floor + self._LINE_DB - peak).clamp(min=-self._RANGE_DB)
        return torch.stack([level - peak, hidden], dim=1)

    def _with_slack(self, measured: Tensor) -> Tensor:
        allowed = dilate(measured[:, 0], self.orders.span(self._SLACK)) + self._SLACK_DB
        return torch.cat([measured, allowed[:, None]], dim=1)


def _lines(measured: Tensor) -> Tensor:
    return (measured[:, 0] - measured[:, 1]).clamp(min=0.0)


class Hump(nn.Module):
    """dB by which the noise, over some `width`, rises further than when healthy.

    Wind, rain, traffic and quantisation fall with frequency or are flat, so only a rise above the
    quietest lower band counts. That also leaves out the gain.
    """

    healthy: Tensor

    _LOWEST_HZ, _BAND = 500, 0.128

    def __init__(self, orders: OrderSpectra, width: float) -> None:
        super().__init__()
        self.first = orders.offset(self._LOWEST_HZ / orders.config.lowest_hz) // POOL
        self.band = orders.span(self._BAND) // POOL
        self.width = max(1, orders.span(width - self._BAND) // POOL)
        self.register_buffer("healthy", torch.zeros(1))

    def learn(self, steady: Spectrum) -> None:
        self.healthy = self._rise(steady).quantile(0.9, dim=0)

    def forward(self, steady: Spectrum) -> Tensor:
        return (self._rise(steady) - self.healthy).amax(1)

    def _rise(self, steady: Spectrum) -> Tensor:
        bands = F.avg_pool1d(pooled(steady.level)[:, None, self.first :], self.band, 1)
        count = bands.shape[2]
        earlier = torch.cat([bands[:, :, :1].expand(-1, -1, count - 1), bands], dim=2)
        rise = bands + F.max_pool1d(-earlier, count, 1)
        return -F.max_pool1d(-rise, self.width, 1)[:, 0]
