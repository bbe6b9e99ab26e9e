import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sounds import hum, scores_in, write

from rotorear.challenge.layouts import icsv31
from rotorear.challenge.metric import Scored
from rotorear.challenge.report.bootstrap import Estimate, resample
from rotorear.challenge.report.mistakes import worst_mistakes
from rotorear.challenge.report.ranking import rank
from rotorear.challenge.report.runs import make_runs
from rotorear.challenge.results import Result, Split
from rotorear.challenge.scorefiles import write_scores
from rotorear.metrics import weighted_aucs


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4)), min_size=2))
def test_weighted_auc_agrees_with_scikit_learn(rows):
    scores, weights = zip(*rows, strict=True)
    truth = np.arange(len(rows)) % 2
    expected = roc_auc_score(truth, scores, sample_weight=weights)
    assert weighted_aucs(truth, scores, [weights])[0] == pytest.approx(expected)


def result_of(scores, first=0):
    """Odd clips are faulty."""
    clips = [Scored(f"c{n}", "A", "up", score, n % 2 == 1) for n, score in enumerate(scores, first)]
    return Result(Path("x"), {"eval": Split("eval", {}, clips, "other", Path("nowhere"))})


def noisy_scores(rng, clips=200):
    return rng.standard_normal(clips) + np.arange(clips) % 2


def test_intervals_cover_the_true_auc_about_as_often_as_they_say():
    rng, truth = np.random.default_rng(0), 76.025  # of two unit normals one apart
    estimates = [
        Estimate.of(resample(result_of(noisy_scores(rng, 100)))["eval"]) for _ in range(80)
    ]
    assert 70 <= sum(e.low <= truth <= e.high for e in estimates) < 80


def gap(first, second):
    runs = make_runs([first, second])
    return rank(runs, tuning=False).gap(*runs)


def test_pairing_finds_a_small_steady_gain_that_overlapping_intervals_hide():
    scores = noisy_scores(np.random.default_rng(0))
    first, better = result_of(scores), result_of(scores + 0.1 * (np.arange(200) % 2))
    better.splits["eval"].clips.reverse()
    assert Estimate.of(resample(better)["eval"]).low < Estimate.of(resample(first)["eval"]).value
    assert gap(first, better).real
    assert gap(first, better).p_value < 0.01
    assert (gap(first, first).real, gap(first, first).p_value) == (False, 1)
    assert "same eval clips" in gap(first, result_of(scores, first=2))


def test_the_worst_mistakes_are_the_clips_furthest_on_the_wrong_side():
    [run] = make_runs([result_of([1, 9, 2, 0, 10, 8, 3, 2.5])])
    found = {k: [(m.clip.name, m.outranked) for m in v] for k, v in worst_mistakes(run, 2).items()}
    assert found["Worst misses"] == [("c3", 1), ("c7", 0.5)]
    assert found["Worst false alarms"] == [("c4", 1), ("c6", 0.5)]


def test_the_leaderboard_is_only_for_official_data(cli, model, monkeypatch):
    cli.ok("eval")
    for origin in ("other", "simulated", "unverified", "official"):
        monkeypatch.setattr(icsv31, "origin_of", lambda *_, origin=origin: origin)
        cli.ok("report", "results/baseline")
        assert ("TCLAB" in Path("results/baseline/report.html").read_text("utf-8")) == (
            origin == "official"
        )


def test_a_report_needs_only_the_score_files(cli):
    write_scores(Path("eval_score.csv"), {"eval_A_Up_normal_1": 2, "eval_A_Up_anomaly_1": 1})
    cli.ok("report", ".")
    assert "audio is not at hand" in Path("report.html").read_text("utf-8")
    assert "neither" in cli.refuses("report", "nowhere")


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids < in a file name")
def test_the_page_works_offline_in_a_browser_and_names_stay_text(cli, model, data, browse):
    for number, label in enumerate(["normal", "normal", "normal", "anomaly"]):
        write(data / f"eval/eval_<script>x$^$_Up_{label}_{number}.wav", hum(100 + number))
    for command in ("eval", "test"):
        cli.ok(command)
    other = shutil.copytree("results/baseline", "results/<b>flipped")
    for split in ("eval", "test"):
        path = Path(other, f"{split}_score.csv")
        write_scores(path, {name: -score for name, score in scores_in(path).items()})
    score = cli.ok("score", "results/baseline").out.partition("test = ")[2][:5]
    cli.ok("report", "results/baseline", other, "--out", "both.html")

    page = browse("both.html")
    high, best = max((float(score), "baseline"), (100 - float(score), "<b>flipped"))
    assert page.inner_text("h1").startswith(best)
    assert float(re.search(r"by (\S+) points of S", page.inner_text("h1"))[1]) == pytest.approx(
        2 * high - 100, abs=0.02
    )
    assert float(page.inner_text(".big")) == pytest.approx(high, abs=0.011)
    assert page.locator(".ranking").bounding_box()["y"] < 400
    assert page.locator("script, b").count() == 0
    assert "<SCRIPT>X$^$" in page.inner_text("main")
    assert page.locator(".mistake audio").count() == 2 * page.locator(".mistake").count() >= 8
    for player in page.locator("audio").all():
        page.evaluate(
            "a => a.readyState || new Promise(ok => a.onloadedmetadata = ok)",
            player.element_handle(),
        )
        assert player.evaluate("a => a.duration") == pytest.approx(2)
