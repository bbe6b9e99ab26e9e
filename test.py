"""Score the test clips and write test_score.csv. Given their labels, print the AUCs and S.

S = 0.3 x the mean eval AUC + 0.7 x the mean test AUC, so run eval.py first.
"""

from typing import TYPE_CHECKING

from rotorear.cli import run_script
from rotorear.eval import score

if TYPE_CHECKING:
    from rotorear.challenge.job import Job


def main(job: Job) -> None:
    detector = job.load_model()  # with the features and sizes that it was trained with
    clips = job.read("test")  # decodes each file once, and stops at a bad one
    with job.scoring():
        scores = score(detector, clips)
    result = job.write_scores("test", scores)  # test_score.csv, and the figures in metrics.json
    job.print_aucs(result)


if __name__ == "__main__":
    raise SystemExit(run_script("test", main))
