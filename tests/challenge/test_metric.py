import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from rotorear.challenge.metric import Scored, drone_aucs, final_score, seen_and_unseen
from rotorear.challenge.official import LEADERBOARD
from rotorear.clips.names import ClipName, parse_name
from rotorear.metrics import partial_auc, roc_auc

scores = st.one_of(st.integers(0, 4).map(float), st.floats(-1e9, 1e9))


@given(st.lists(scores, min_size=1), st.lists(scores, min_size=1))
def test_auc_agrees_with_scikit_learn_ties_included(normal, faulty):
    truth = [False] * len(normal) + [True] * len(faulty)
    assert roc_auc(truth, normal + faulty) == pytest.approx(roc_auc_score(truth, normal + faulty))
    expected = roc_auc_score(truth, normal + faulty, max_fpr=0.1)
    assert partial_auc(truth, normal + faulty) == pytest.approx(expected)


@pytest.mark.parametrize("entry", LEADERBOARD, ids=lambda entry: entry.name)
def test_published_scores_follow_from_published_aucs(entry):
    means = (sum(entry.aucs[split]) / 3 for split in ("eval", "test"))
    assert final_score(*means) == pytest.approx(entry.score, abs=0.011)


def test_drones_are_averaged_not_pooled():
    rows = [("A", 1, False), ("A", 2, True), ("B", 20, False), ("B", 30, True), ("B", 10, True)]
    aucs = drone_aucs([Scored("", drone, "", score, faulty) for drone, score, faulty in rows])
    assert (aucs.drones, aucs.mean) == ({"A": 100, "B": 50}, 75)


def test_unseen_faults_are_those_of_rotor_four():
    rows = [(5, ""), (9, "PC1"), (8, "MF3"), (1, "PC4"), (7, "MF4")]
    groups = seen_and_unseen([Scored("", "A", "", s, bool(fault), fault) for s, fault in rows])
    assert (groups["seen"].mean, groups["unseen"].mean) == (100, 50)


field = st.text("abcdXYZ019- ", min_size=1, max_size=8)


@given(field, field, st.sampled_from(["normal", "Normal", "ANOMALY", "abnormal"]), st.integers(0))
def test_names_are_parsed_by_field(drone, direction, label, number):
    assert parse_name(f"Eval_{drone}_{direction}_{label}_{number}") == ClipName(
        "eval", drone.upper(), direction.lower(), label.lower() != "normal"
    )


@pytest.mark.parametrize(
    "name",
    ["flight1", "eval_A_Back_000001", "eval_A_Back_maybe_1", "dev_A_Back_normal_1", "test_A_1"],
)
def test_names_off_the_scheme_are_not_guessed_at(name):
    assert parse_name(name) is None
