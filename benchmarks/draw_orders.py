"""Draw docs/images/shaft-orders.png: a real drone's spectrum, healthy and with a cut propeller.

The clips are of drone A in Yi, Choi and Lee, ICSV29, 2023, doi:10.5281/zenodo.7779574, CC BY 4.0.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from matplotlib.figure import Figure

ORDERS, BLADES = 8, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("healthy", type=Path)
    parser.add_argument("cut", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    clips = {"Healthy": arguments.healthy, "One propeller cut": arguments.cut}
    for axes, (title, path) in zip(figure.subplots(2, sharex=True), clips.items(), strict=True):
        sound, rate = soundfile.read(path)
        hertz, power = scipy.signal.welch(sound, rate, nperseg=rate // 4, nfft=rate)
        shaft_hz = hertz[power.argmax()] / BLADES  # of the loudest rotor
        for order in range(1, ORDERS + 1):
            colour, style = ("#c0392b", ":") if order % BLADES else ("#2471a3", "--")
            axes.axvline(order * shaft_hz, color=colour, linestyle=style, linewidth=0.9)
            axes.text(order * shaft_hz + 6, 3, str(order), color=colour)
        axes.plot(hertz, 10 * np.log10(power / power.max()), color="black", linewidth=0.9)
        axes.set(xlim=(0, 1300), ylim=(-55, 10), ylabel="dB")
        axes.set_title(f"{title}: shaft orders of {60 * shaft_hz:,.0f} RPM", loc="left")
    axes.set_xlabel("Hz")
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
