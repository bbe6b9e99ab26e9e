"""The commands that download or simulate data."""

from argparse import Namespace
from pathlib import Path

from rotorear.cli.flags import command, flag, switch


@command(
    flag("out", "OUT", Path, "[data]", nargs="?", default="data"),
    flag(
        "--from",
        "PATH",
        Path,
        "archives saved by hand, or their folder",
        dest="archives",
        nargs="+",
    ),
    flag("--url", "URL", str, "a mirror's address, with {id} for an archive's Drive id"),
    switch("--no-verify", "accept other checksums"),
)
def download(arguments: Namespace) -> None:
    """Download the official data, check it and unpack it."""
    from rotorear.challenge.download import DRIVE_URL, download, unpack

    if arguments.archives:
        unpack(arguments.out, arguments.archives, verify=not arguments.no_verify)
    else:
        download(arguments.out, url=arguments.url or DRIVE_URL, verify=not arguments.no_verify)


@command(
    flag("out", "OUT", Path, "a new or empty folder"),
    flag("--scale", "X", float, "1 is the challenge's size [1]", default=1.0),
    flag("--seed", "N", int, "one seed gives the same clips [0]", default=0),
    switch("--hard", "rotors wander more, and a motor fault only slows one"),
    flag("--noise", "FOLDER", Path, "mix in these recordings, not synthetic noise"),
)
def simulate(arguments: Namespace) -> None:
    """Write a simulated data set in the challenge's shape."""
    from rotorear.challenge.simulated import simulate

    options = {key: getattr(arguments, key) for key in ("scale", "seed", "hard", "noise")}
    counts = simulate(arguments.out, **options)
    sizes = ", ".join(f"{count} {split}" for split, count in counts.items())
    print(f"Simulated {sizes} clips in {arguments.out}.")
