"""The commands that download or simulate data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def download(parser: ArgumentParser) -> None:
    """Download the official data, check it and unpack it."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.download import DRIVE_URL, download, unpack

        if arguments.archives:
            unpack(arguments.out, arguments.archives, verify=arguments.verify)
        else:
            download(arguments.out, url=arguments.url or DRIVE_URL, verify=arguments.verify)

    parser.add_argument("out", metavar="OUT", type=Path, nargs="?", default="data", help="[data]")
    parser.add_argument(
        "--from",
        dest="archives",
        metavar="PATH",
        type=Path,
        nargs="+",
        help="unpack archives downloaded by hand, or a folder of them",
    )
    parser.add_argument("--url", help="a mirror's address, with {id} for an archive's Drive id")
    parser.add_argument(
        "--no-verify", dest="verify", action="store_false", help="accept other checksums"
    )
    parser.set_defaults(action=action)


def simulate(parser: ArgumentParser) -> None:
    """Write a simulated data set in the challenge's shape."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.simulated import simulate

        options = {key: getattr(arguments, key) for key in ("scale", "seed", "hard", "noise")}
        counts = simulate(arguments.out, **options)
        sizes = ", ".join(f"{count} {split}" for split, count in counts.items())
        print(f"Simulated {sizes} clips in {arguments.out}.")

    parser.add_argument("out", metavar="OUT", type=Path, help="a new or empty folder")
    parser.add_argument("--scale", type=float, default=1.0, help="1 is the challenge's size [1]")
    parser.add_argument("--seed", type=int, default=0, help="one seed gives the same clips [0]")
    parser.add_argument(
        "--hard", action="store_true", help="rotors wander more, and a motor fault only slows one"
    )
    parser.add_argument(
        "--noise", metavar="FOLDER", type=Path, help="mix in these recordings, not synthetic noise"
    )
    parser.set_defaults(action=action)
