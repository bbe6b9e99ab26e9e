"""The commands that bring data: download, simulate and the demo."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.printing import print_result
from rotorear.config import load_settings

_DEMO_SCALE = 0.1
_DEMO_EPOCHS = 8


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
        _simulate(arguments.out, arguments.scale, arguments.seed)

    parser.add_argument("out", metavar="OUT", type=Path, help="a new or empty folder")
    parser.add_argument("--scale", type=float, default=1.0, help="1 is the challenge's size [1]")
    parser.add_argument(
        "--seed", type=int, default=0, help="the same seed gives the same clips [0]"
    )
    parser.set_defaults(action=action)


def demo(parser: ArgumentParser) -> None:
    """Run the whole job on a small simulated data set."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge import pipeline

        out, data = arguments.out, arguments.out / "data"
        if not (data / "test").exists():
            _simulate(data, _DEMO_SCALE, 0)
        settings = load_settings(
            **{f"{split}_dir": data / split for split in ("train", "eval", "test")},
            model_dir=out / "model" / "{name}",
            result_dir=out / "results" / "{name}",
            detector="wavenet",
            epochs=_DEMO_EPOCHS,
        )
        print_result(pipeline.run(settings, train=True, splits=["eval", "test"]), final=True)

    parser.add_argument("out", metavar="OUT", type=Path, nargs="?", default="demo", help="[demo]")
    parser.set_defaults(action=action)


def _simulate(out: Path, scale: float, seed: int) -> None:
    from rotorear.challenge.simulator import simulate

    counts = simulate(out, scale=scale, seed=seed)
    print(f"Simulated {', '.join(f'{n} {split}' for split, n in counts.items())} clips in {out}.")
