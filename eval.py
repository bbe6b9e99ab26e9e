"""Score the eval clips, write eval_score.csv, and print each drone's ROC-AUC.

`rotorear run` and `sweep` take these same steps, and test.py and the Python API use `score`.
"""

from typing import TYPE_CHECKING

from rotorear.cli import run_script

if TYPE_CHECKING:  # PyTorch loads sooner once run_script has tuned the process
    from rotorear.challenge.job import Job
    from rotorear.clips import Clips
    from rotorear.detectors.base import Detector, Scores


def score(detector: Detector, clips: Clips) -> Scores:
    """One score a clip, higher for a fault. The baseline's is `WaveNet.errors` in model.py."""
    return detector.score(clips)  # in fp32 and eval mode; a long clip gets its windows' mean


def main(job: Job) -> None:
    detector = job.load_model()  # with the features and sizes that it was trained with
    clips = job.read("eval")  # decodes each file once, and stops at a bad one
    with job.scoring():
        scores = score(detector, clips)
    result = job.write_scores("eval", scores)  # eval_score.csv, and the AUCs in metrics.json
    job.print_aucs(result)


if __name__ == "__main__":
    raise SystemExit(run_script("eval", main))
