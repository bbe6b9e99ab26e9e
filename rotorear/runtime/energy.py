"""Energy and CO2, through CodeCarbon's offline tracker."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any

from rotorear.errors import import_extra

# Arguments outrank CodeCarbon's config files and environment variables, so whatever those say,
# nothing is sent, fetched or written.
_OPTIONS: dict[str, Any] = {
    "emissions_endpoint": None,
    "live_output_file": None,
    "metadata": None,
    "electricitymaps_api_token": "",  # None would fall back on a token in the config
    "use_national_grid_eso_api": False,
    "allow_multiple_runs": True,  # or it writes a lock file
    "log_level": "critical",
    "measure_power_secs": 1,
}
_COUNTERS = ("Rapl", "Power Gadget", "Emi", "AppleSiliconChip", "Raspberry")


@dataclass(frozen=True)
class Reading:
    work: str
    seconds: float
    watt_hours: float
    grams_co2: float
    cpu_counters: bool  # whether the CPU's share was read from hardware; the RAM's never is
    gpu_counters: bool
    grid: str

    def __str__(self) -> str:
        basis = "an estimate, not read from hardware counters"
        if read := " and ".join(compress(["CPU", "GPU"], [self.cpu_counters, self.gpu_counters])):
            basis = f"{read} read from hardware counters, the rest estimated"
        return (
            f"Energy of {self.work}: {self.watt_hours:.3g} Wh and {self.grams_co2:.3g} g CO2 in "
            f"{self.seconds:.1f} s ({basis}; {self.grid} grid)."
        )


class Meter:
    """Collects readings of the whole computer's energy. One that is off does nothing."""

    def __init__(self, on: bool) -> None:
        self.readings: list[Reading] = []
        self._codecarbon = import_extra("codecarbon", "energy") if on else None

    @contextmanager
    def measure(self, work: str) -> Iterator[None]:
        if self._codecarbon is None:
            yield
            return
        logging.getLogger("codecarbon").setLevel(logging.CRITICAL)  # it logs before `log_level`
        with tempfile.TemporaryDirectory() as scratch:  # some power meters keep a log
            tracker = self._codecarbon.OfflineEmissionsTracker(
                output_methods=[], output_handlers=[], output_dir=scratch, **_OPTIONS
            )
            tracker.start()
            try:
                yield
            finally:
                tracker.stop()
        data = tracker.final_emissions_data
        hardware = " ".join(tracker._conf["hardware"])  # nothing public says how power was obtained
        self.readings.append(
            Reading(
                work,
                data.duration,
                1000 * data.energy_consumed,
                1000 * data.emissions,
                any(counter in hardware for counter in _COUNTERS),
                data.gpu_energy > 0,
                data.country_name or "world-average",
            )
        )
