"""An enrolment proves that it can hear: its speed fits the sound, and planted faults are caught."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from rotorear.audio import Samples
from rotorear.clips import Clips
from rotorear.detectors.base import construct
from rotorear.detectors.orders import OrderDetector
from rotorear.errors import RotorearError
from rotorear.monitor.records import Records
from rotorear.monitor.rules import Rules
from rotorear.monitor.threshold import Calibration
from rotorear.monitor.torchmodel import TorchModel
from rotorear.runtime.torchstate import plain_torch
from rotorear.simulator.planting import with_imbalance, with_slowed_rotor

_IMBALANCE_DB = (-35, -30, -25, -20, -15, -10, -5, 0)  # of its lines, against the whole sound
_SLOWDOWN_PERCENT = (2, 3, 4, 6, 8, 12)


def fit_and_check(orders: OrderDetector, clips: Clips, rules: Rules) -> None:
    """Fit, and refuse a speed or a blade count that the sound contradicts.

    A search without the given speed reliably finds a loud line with harmonics. The check depends on
    which shaft order that line would be at the given speed.
    """
    orders.fit(clips)
    config, searched = orders.settings, orders
    if config.rpm:
        searched = cast(
            OrderDetector, construct(OrderDetector, replace(config, rpm=0), orders.device)
        )
        searched.fit(replace(clips, front_end_key=searched.front_end_key))
    if not searched.rpm:
        return
    blades, tachometer = config.blades, orders.tachometer
    with plain_torch(orders.device):
        rows = torch.from_numpy(next(clips[:: 1 + len(clips) // 256].batches(256)))
        fine, _, steady, *_ = orders.spectra(rows.to(orders.device))
        free, given = searched.track(steady), orders.track(steady)
        free_gap, given_gap = (float(tachometer.deepest_gap(steady, x)) for x in (free, given))
        counts = [n for n in (blades, 4, 3, 2) if tachometer.has_shaft_lines(fine, free, n)]
        rpm = 60 * float(orders.orders.hertz_at(given.median()))
    fitting_blades, order = (*counts, blades)[0], blades * searched.rpm / rpm
    if not orders.rpm or abs(math.log((config.rpm or rpm) / rpm)) > config.speed_range:
        fits = False
    elif abs(math.log(order / max(1, round(order)))) > rules.same_order:  # another machine's line
        overtone = blades / order
        fits = not counts and abs(overtone - round(overtone)) > rules.same_order
    elif round(order) == blades:  # the blade-pass line
        fits = fitting_blades == blades
    elif round(order) == 1:  # a strong shaft line
        fits = not counts and given_gap > rules.gap_db
    else:  # an overtone, if the harmonics between are not much fainter
        fits = round(order) % blades == 0 and free_gap < 2 * rules.gap_db
        fits &= not searched.tachometer.uses_high_orders
    if not fits:
        claim = f"{blades} blades at {config.rpm:,.0f} RPM" if config.rpm else f"{blades} blades"
        raise RotorearError(
            f"The sound contradicts {claim}, so faults would go unheard. It fits {fitting_blades} "
            f"blades at {round(searched.rpm * blades / fitting_blades, -1):,.0f} RPM: give "
            f"--blades {fitting_blades}, and leave --rpm out."
        )


def plant(model: TorchModel, audio: Samples, records: Records) -> Records:
    """(2 windows, 1 + sizes): records without a fault, then with each in the loudest rotor."""
    blades, sounds = model.orders.settings.blades, []
    for n in (len(audio) // 4, 3 * len(audio) // 4):
        rotor = (audio[n], model.rate, records["loudest_rpm"][n] / 60, blades)
        sounds += [audio[n], *with_imbalance(*rotor, _IMBALANCE_DB)]
        sounds += with_slowed_rotor(*rotor, _SLOWDOWN_PERCENT)
    return model.measure(np.array(sounds, np.float32))[0].reshape(2, -1)


def smallest_caught(planted: list[Records], calibration: Calibration) -> dict[str, float | None]:
    """For each kind, the least size at which most windows are over, as at the next size too."""
    over = calibration.window_scores(np.concatenate(planted)) > calibration.threshold
    over = over[~over[:, 0], 1:]  # a window that is over without a fault proves nothing
    imbalance, slowdown = np.split(over.sum(0) > len(over) / 2, [len(_IMBALANCE_DB)])

    def smallest(sizes: tuple[float, ...], caught: np.ndarray) -> float | None:
        return next((size for n, size in enumerate(sizes) if caught[n : n + 2].all()), None)

    return {
        "imbalance_db": smallest(_IMBALANCE_DB, imbalance),
        "slowdown_percent": smallest(_SLOWDOWN_PERCENT, slowdown),
    }
