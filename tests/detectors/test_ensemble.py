"""How the ensemble weights its members, by what it finds in the training clips."""

import numpy as np
import pytest
import torch
from support.rotors import clips_of, four_rotors

import rotorear

BRIEF = {"networks": 1, "rotor_networks": 1, "epochs": 1, "batch_size": 4}
UNFIT_FOR_ROTOR = {"manoeuvring": {"manoeuvres": 0.02}, "drowned": {"noise": 15}}


def flight(drone="A", direction="Back", **options):
    return clips_of([four_rotors(n, **options) for n in range(6)], drone, direction)


def score_of(ensemble, group=0, embedding=0.0, spectral=0.0, rotor=0.0):
    """The score of a clip that lies so many standard deviations out for each member."""
    return ensemble.combine(torch.tensor([[embedding, spectral, spectral, rotor]]), group).item()


@pytest.fixture(scope="module")
def steady():
    return rotorear.fit(flight(), **BRIEF)


def test_the_rotor_networks_lead_where_the_lines_are_sharp(steady):
    assert score_of(steady, rotor=1) == pytest.approx(6 / 9)
    assert score_of(steady, rotor=99) == pytest.approx(10 * 6 / 9)


@pytest.mark.parametrize("options", UNFIT_FOR_ROTOR.values(), ids=UNFIT_FOR_ROTOR)
def test_where_the_lines_are_not_sharp_it_scores_as_without_rotor_networks(options):
    healthy, probes = flight(**options), clips_of([four_rotors(9, s) for s in (0.96, 1, 1.04)])
    without = rotorear.fit(healthy, **BRIEF | {"rotor_networks": 0})
    scores = rotorear.score(rotorear.fit(healthy, **BRIEF), probes)
    np.testing.assert_allclose(scores, rotorear.score(without, probes), rtol=1e-5)


def test_each_drone_gets_one_weight_for_all_its_directions():
    healthy = flight("A", "Back", manoeuvres=0.02) + flight("A", "Front")
    ensemble = rotorear.fit(healthy + flight("B", manoeuvres=0.02), **BRIEF)
    back, front, other_drone = (score_of(ensemble, group, rotor=1) for group in range(3))
    assert back == front > other_drone == 0


def test_far_from_the_training_clips_the_spectral_statistics_decide(steady):
    assert score_of(steady, embedding=3) > score_of(steady, spectral=1)
    assert score_of(steady, embedding=40, spectral=9) < score_of(steady, embedding=20, spectral=12)
