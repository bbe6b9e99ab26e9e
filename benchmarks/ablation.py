"""Print the embedding detector's eval AUC with each part of its recipe left out."""

from dataclasses import replace
from statistics import fmean

from sets import build_sets, make_parser, settings_for

from rotorear.challenge.metric import Scored, drone_aucs
from rotorear.dataset import list_split
from rotorear.detectors.base import new_detector
from rotorear.runtime.device import choose_device

VARIANTS: dict[str, dict[str, object]] = {
    "the whole recipe": {},
    "no playback-speed classes": {"speed_steps": 0},
    "no label smoothing": {"label_smoothing": 0},
    "no speed jitter": {"jitter": 0},
}


def main() -> None:
    arguments = make_parser(__doc__).parse_args()
    sets = build_sets(arguments)
    sets.pop("flights", None)  # too easy to tell the variants apart
    for name, data in sets.items():
        settings = settings_for(data, arguments.work, "embedding", 0)
        reader = new_detector(settings, device := choose_device(settings))
        train, held_out = (
            reader.read_clips(list_split(data / split, split)) for split in ("train", "eval")
        )
        for variant, params in VARIANTS.items():
            aucs = []
            for repeat in range(arguments.seeds):
                seeded = replace(settings, seed=settings.seed + repeat, params=params)
                detector = new_detector(seeded, device)
                detector.fit(train)
                scored = [
                    Scored(c.name, c.drone, c.direction, score, "_anomaly_" in c.name)
                    for c, score in zip(held_out, detector.score(held_out), strict=True)
                ]
                aucs.append(drone_aucs(scored).mean or 0)
            print(f"| {name} | {variant} | {fmean(aucs):.2f} |", flush=True)


if __name__ == "__main__":
    main()
