import csv
import json
import statistics
from pathlib import Path

import pytest
from support.project import TINY
from support.sounds import hum, scores_in, write

from rotorear.challenge import summary
from rotorear.clips import reading
from rotorear.detectors.base import Detector

GRID = ("--seeds", 1, 2, "--vary", "detector=wavenet,spectral", "--vary", "blocks=1,2")
SWEEP = ("sweep", *TINY, "--epochs", 1, "--out", "out")


def rows(path="out/runs.csv"):
    with open(path) as file:
        return list(csv.DictReader(file))


@pytest.fixture
def calls(monkeypatch):
    """Counts the clips that are decoded, and the fits. Fit number `stop` is interrupted."""
    counts = {"decoded": 0, "fits": 0, "stop": None}
    decode, fit = reading._decode, Detector.fit

    def counted_decode(*arguments):
        counts["decoded"] += 1
        return decode(*arguments)

    def counted_fit(*arguments):
        counts["fits"] += 1
        if counts["fits"] == counts["stop"]:
            raise KeyboardInterrupt
        fit(*arguments)

    monkeypatch.setattr(reading, "_decode", counted_decode)
    monkeypatch.setattr(Detector, "fit", counted_fit)
    return counts


def test_a_sweep_decodes_once_and_gives_what_single_runs_give(cli, data, calls):
    out = cli.ok(*SWEEP, *GRID, "--n-workers", 1).out
    assert calls["decoded"] == 52
    found = rows()
    assert [(row["detector"], row["blocks"], row["seed"]) for row in found] == [
        (detector, blocks, seed)
        for detector, blocks in (("wavenet", "1"), ("wavenet", "2"), ("spectral", ""))
        for seed in "12"
    ]
    cli.ok("run", *TINY, "--epochs", 1, "--seed", 2, "--param", "blocks=2")
    alone = json.loads(Path("results/baseline/metrics.json").read_text())
    assert scores_in(f"out/{found[3]['run']}/test_score.csv") == scores_in(
        "results/baseline/test_score.csv"
    )
    assert [float(found[3][key]) for key in ("S", "test_pauc")] == [
        alone["S"],
        alone["pauc"]["test"]["mean"],
    ]
    scores = [float(row["S"]) for row in found[2:4]]
    cell = f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}"
    assert cell in out
    assert cell in Path("out/summary.md").read_text("utf-8")
    assert cell.replace("±", r"$\pm$") in Path("out/summary.tex").read_text("utf-8")


def test_a_sweep_goes_on_where_it_stopped_and_repeats_only_what_is_stale(cli, data, calls):
    flags = (*SWEEP, "--seeds", 1, 2, 3)
    calls["stop"] = 3
    assert cli(*flags).code == 130
    first = rows()
    cli.ok(*flags)
    assert (calls["fits"], rows()[:2], len(rows())) == (4, first, 3)
    cli.ok(*flags)
    assert (calls["fits"], list(Path("out").glob("runs.*.csv"))) == (4, [])
    before = rows()
    write(data / "train/train_A_Back_normal_9.wav", hum(77))
    cli.ok(*flags)
    assert (calls["fits"], rows("out/runs.1.csv")) == (7, before)


def test_the_ranking_is_by_eval_and_users_text_stays_text():
    runs = [
        {"key": key, "eval_auc": on_eval, "test_auc": on_test, "error": ""}
        for key, on_eval, on_test in [("a_b|c", 60, 99), ("50%", 70, 50)]
    ]
    cells = summary.summarise(runs, ["key"])
    assert [row[0] for row in cells] == ["key", "50%", "a_b|c"]
    assert r"| a\_b\|c |" in summary.as_markdown(cells)
    assert r"50\% & 1 & 70.00 & 50.00 \\" in summary.as_latex(cells)


def test_mistakes_are_refused_before_any_run_and_a_failed_run_stops_no_other(cli, data):
    for flags, message in [
        (("--vary", "lr=1e-3,x"), "lr must be a number"),
        (("--vary", "blocs=1,2"), "Did you mean 'blocks'"),
        (("--vary", "detector=spectral,nothing"), "no detector 'nothing'"),
        (("--vary", "blocks=1,0"), "blocks must lie between"),
        (("--result-dir", "x"), "sets result_dir itself"),
    ]:
        assert message in cli.refuses(*SWEEP, *flags)
    assert not Path("out").exists()
    assert "1 of 2 runs failed" in cli.refuses(*SWEEP, "--vary", "lr=1e30,1e-3")
    assert [("diverged" in row["error"], bool(row["S"])) for row in rows()] == [
        (True, False),
        (False, True),
    ]


def test_the_losses_reach_tensorboard(cli, data):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli.ok("run", *TINY, "--tensorboard", "logs")
    [folder] = Path("logs").iterdir()
    logged = EventAccumulator(str(folder)).Reload().Scalars("loss/train")
    losses = json.loads(Path("results/baseline/metrics.json").read_text())["training_loss"]
    assert [(event.step, event.value) for event in logged] == [
        (1, pytest.approx(losses[0])),
        (2, pytest.approx(losses[1])),
    ]
