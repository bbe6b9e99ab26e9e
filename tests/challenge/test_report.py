import csv
import itertools
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support.project import TINY
from support.sounds import hum, scores_in, write

from rotorear.challenge.layouts import icsv31
from rotorear.challenge.metric import Scored
from rotorear.challenge.report.bootstrap import RESAMPLES, Estimate, over_seeds, resample
from rotorear.challenge.report.mistakes import worst_mistakes
from rotorear.challenge.report.page import write_report
from rotorear.challenge.report.runs import make_runs, rank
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
    split = Split("eval", {}, clips, "other", Path("nowhere"))
    return Result(Path("x"), {"eval": split}, {"test": "there is no test"})


def noisy_scores(rng, clips=200):
    return rng.standard_normal(clips) + np.arange(clips) % 2


def test_intervals_cover_the_true_auc_about_as_often_as_they_say():
    rng, truth = np.random.default_rng(0), 76.025  # of two unit normals one apart
    estimates = [
        Estimate.of(resample(result_of(noisy_scores(rng, 100)))["eval"]) for _ in range(80)
    ]
    assert 70 <= sum(e.low <= truth <= e.high for e in estimates) < 80


def gap(first, second):
    runs = make_runs([first, replace(second, folder=Path("second"))])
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


def seeds_of(name, gains, **settings):
    """Results on the same clips, in each of which the faults score higher by one of the gains."""
    scores = noisy_scores(np.random.default_rng(0))
    return [
        replace(
            result_of(scores + gain * (np.arange(200) % 2)),
            folder=Path(f"{name}{seed}"),
            settings={"detector": "d", "seed": seed, **settings},
            sources={"eval": {"clips_sha256": "clips", "model_sha256": "model"}},
        )
        for seed, gain in enumerate(gains)
    ]


def test_results_that_differ_only_in_their_seed_are_one_run():
    slow, fast = seeds_of("a", [0, 0.1], lr=1), seeds_of("b", [0, 0.1, 0.2], lr=2)
    again = replace(slow[0], folder=Path("again"))
    elsewhere = replace(seeds_of("c", [0, 0, 0], lr=1)[2], training_data="other clips")
    runs = make_runs([*slow, *fast, again, elsewhere])
    assert {re.sub(r"data \w+", "data X", r.name): len(r.results) for r in runs} == {
        "d (lr=1, data X)": 2,
        "d (lr=2)": 3,
        "again": 1,
        "c2": 1,
    }
    assert runs[1].estimate("eval").value == pytest.approx(
        np.mean([r.aucs()["eval"].mean for r in fast])
    )
    assert runs[1].result is fast[1]


def test_a_gain_that_seeds_do_not_repeat_is_within_noise():
    def is_real(gains):
        runs = make_runs(seeds_of("a", gains, lr=1) + seeds_of("b", [0] * len(gains), lr=2))
        return rank(runs, tuning=True).gap(*runs).real

    assert is_real([0.3])
    assert is_real([0.29, 0.3, 0.31])
    assert not is_real([0, 0.3, 0.6])


def test_intervals_over_three_seeds_cover_the_true_mean_as_often_as_they_say():
    rng = np.random.default_rng(0)
    trials = [[{"S": np.full(1 + RESAMPLES, s)} for s in rng.normal(70, 1, 3)] for _ in range(400)]
    estimates = [Estimate.of(over_seeds(seeds, rng)["S"]) for seeds in trials]
    assert 368 <= sum(e.low <= 70 <= e.high for e in estimates) <= 392


def test_runs_are_ranked_by_s_but_a_sweep_never_by_test():
    def run(name, on_eval, on_test):
        [first, second] = seeds_of(name, [on_eval, on_test])
        return Result(Path(name), {"eval": first.splits["eval"], "test": second.splits["eval"]})

    runs = make_runs([run("a", 0, 1), run("b", 0.5, 0)])
    assert [rank(runs, tuning=tuning).runs[0].name for tuning in (False, True)] == ["a", "b"]
    foreign = make_runs([result_of([1, 2], first=2)])
    assert "same eval clips" in rank(runs + foreign, tuning=False).unranked


def text_of(results, folder):
    write_report(results, folder / "report.html")
    return " ".join(re.sub("<.*?>", " ", (folder / "report.html").read_text("utf-8")).split())


def split_missing(name, *missed):
    """One clip for each drone, direction and fault, all scored rightly but the `missed` ones."""
    clips = []
    for drone, way, fault in itertools.product("AB", ["back", "left"], ["", "MF1", "PC4"]):
        score = -1 if f"{drone} {way} {fault}" in missed else float(bool(fault))
        clips.append(Scored(drone + way + fault, drone, way, score, bool(fault), fault))
    if name == "eval":  # whose names do not give the fault's type
        clips = [replace(clip, fault="") for clip in clips]
    return Split(name, {}, clips, "other", Path("nowhere"))


def test_the_weakest_drone_direction_and_fault_are_named(tmp_path):
    result = Result(tmp_path, {"test": split_missing("test", "B left PC4")}, {"eval": ""})
    text = text_of([result], tmp_path)
    for kind, name in (("drone", "B"), ("direction", "Left"), ("fault type", "PC4")):
        assert f"Weakest {kind}, on test {name} 75.0" in text
    assert "unseen 75.0 On seen faults: 100.0" in text


def test_the_weakest_is_weighted_as_s_is_and_stands_in_a_table(tmp_path):
    on_eval = split_missing("eval", "A back MF1", "A back PC4", "B back MF1")
    on_test = split_missing("test", "B left MF1")
    text = text_of([Result(tmp_path, {"eval": on_eval, "test": on_test})], tmp_path)
    # By test alone, Left would be the weakest.
    assert "Weakest direction, weighted as S Back 77.5 Lowest on drone A: 70.0." in text
    assert "S, by direction A B mean Back 70.0 85.0 77.5 Left 100.0 65.0 82.5" in text
    assert "Weakest drone, weighted as S B 75.0 On eval 75.0, and on test 75.0." in text


def test_no_best_figure_is_called_weakest(tmp_path):
    result = Result(
        tmp_path, {"test": split_missing("test", "A back MF1", "B left MF1")}, {"eval": ""}
    )
    text = text_of([result], tmp_path)
    assert re.findall(r"Weakest ([a-z ]+),", text) == ["fault type"]
    assert "Faults kept out of eval" not in text


def test_runs_of_other_code_or_data_are_never_seeds_of_one_run(tmp_path):
    results = seeds_of("a", [0, 0.1] * 4)
    for result, code in zip(results, "xxyyxxxx", strict=True):
        result.code = code
    for result in results[4:6]:
        result.training_data = "other clips"
    for result in results[6:]:
        clips = result.splits["eval"].clips
        clips[0] = replace(clips[0], direction="down")
    runs = make_runs(results)
    assert [run.results for run in runs] == [results[n : n + 2] for n in (0, 2, 4, 6)]
    names = [run.name for run in make_runs(results[:4])]
    assert len(set(names)) == 2
    assert all(re.fullmatch(r"d \(code \w{6}\)", name) for name in names)
    note = "has the settings of another run, but not its code, so they are not seeds of one run."
    assert f"{names[1]} {note} It is from a2, a3." in text_of(results[:4], tmp_path)


def test_a_results_notes_are_shown_once_for_all_its_seeds(tmp_path):
    results = [replace(r, notes=["It was chosen by <eval> AUC."]) for r in seeds_of("a", [0, 0.1])]
    assert text_of(results, tmp_path).count("It was chosen by &lt;eval&gt; AUC.") == 1


def test_the_worst_mistakes_are_the_clips_furthest_on_the_wrong_side():
    [run] = make_runs([result_of([1, 9, 2, 0, 10, 8, 3, 2.5])])
    worst = {k: [(m.clip.name, m.outranked) for m in v] for k, v in worst_mistakes(run, 2).items()}
    assert worst["misses"] == [("c3", 1), ("c7", 0.5)]
    assert worst["false alarms"] == [("c4", 1), ("c6", 0.5)]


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
    for kind in ("misses", "false alarms"):
        page.click(f"nav >> text=Worst {kind}")
        assert page.inner_text(":target") == f"Worst {kind} of {best}"
    assert page.locator("header script, main script, b").count() == 0
    assert "<SCRIPT>X$^$" in page.inner_text("main")
    assert page.locator(".mistake audio").count() == 2 * page.locator(".mistake").count() >= 8
    for player in page.locator("audio").all():
        page.evaluate(
            "a => a.readyState || new Promise(ok => a.onloadedmetadata = ok)",
            player.element_handle(),
        )
        assert player.evaluate("a => a.duration") == pytest.approx(2)


def test_one_player_stops_the_others(cli, model, browse):
    cli.ok("eval")
    path = Path("results/baseline/eval_score.csv")
    write_scores(path, {name: float("normal" in name) for name in scores_in(path)})
    cli.ok("report", "results/baseline")
    page = browse("results/baseline/report.html")
    page.click("h1")  # a browser plays sound only once the reader has touched the page
    for player in page.locator("audio").all()[:2]:
        player.evaluate("a => { a.loop = true; return a.play(); }")
    assert (
        page.evaluate("[...document.querySelectorAll('audio')].filter(a => !a.paused).length") == 1
    )


def test_a_sweep_s_page_groups_its_seeds(cli, data, browse):
    cli.ok("sweep", *TINY, "--epochs", 1, "--seeds", 1, 2, "--vary", "blocks=1,2", "--out", "sweep")
    with open("sweep/runs.csv") as file:
        rows = list(csv.DictReader(file))
    cli.ok("report", "sweep")
    page = browse("sweep/report.html")
    for blocks in "12":
        seeds = [row for row in rows if row["blocks"] == blocks]
        auc, pauc = (
            np.mean([float(row[key]) for row in seeds]) for key in ("eval_auc", "test_pauc")
        )
        line = page.locator(".ranking li", has_text=f"blocks={blocks}")
        assert "2\xa0seeds" in line.inner_text()
        assert float(line.locator(".value").inner_text()) == pytest.approx(auc, abs=0.006)
        table = page.locator("table", has_text="test pAUC")
        cell = table.locator("tr", has_text=f"blocks={blocks}").locator(".strong")
        assert float(cell.inner_text()) == pytest.approx(pauc, abs=0.006)
    assert "over clips and training seeds" in page.inner_text(".lede")

    cli.ok("report", *(f"sweep/{row['run']}" for row in rows), "--out", "listed.html")
    assert Path("listed.html").read_bytes() == Path("sweep/report.html").read_bytes()
    Path("sweep/runs.csv").write_text(
        f'run,seed,error\n"{rows[0]["run"]}",1,\nruns/x,2,it diverged\nmean,,\n'
    )
    cli.ok("report", "sweep")
    assert "it diverged" in Path("sweep/report.html").read_text("utf-8")
