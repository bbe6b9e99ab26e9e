from pathlib import Path

import pytest
import torch
from support.project import TINY
from torch.utils.data import DataLoader

from rotorear.training import loop
from rotorear.training.step import AdamStep


def weights(path="model/baseline/baseline.pth"):
    return torch.cat([t.flatten() for t in torch.load(path, weights_only=True)["state"].values()])


def test_batches_come_in_a_data_loaders_order():
    torch.manual_seed(5)
    loader = DataLoader(range(23), batch_size=4, shuffle=True)
    expected = [torch.cat(list(loader)).tolist() for _ in range(3)]
    torch.manual_seed(5)
    assert [loop._shuffle(23).tolist() for _ in range(3)] == expected


def test_an_interrupted_run_resumes_to_the_same_weights(cli, data, interrupted_after):
    cli.ok("train", *TINY, "--epochs", 4, "--model-dir", "straight")
    with interrupted_after(4):  # into the second epoch
        assert cli("train", *TINY, "--epochs", 4).code == 130
    assert not Path("model/baseline/baseline.pth").exists()
    assert "Resuming after epoch 1" in cli.ok("train", *TINY, "--epochs", 4, "--resume").err
    assert torch.equal(weights(), weights("straight/baseline.pth"))


def test_a_finished_run_can_be_extended(cli, model):
    assert (
        "starting from the first"
        in cli.ok("train", *TINY, "--epochs", 3, "--model-dir", "new", "--resume").err
    )
    assert "Resuming after epoch 2" in cli.ok("train", *TINY, "--epochs", 3, "--resume").err
    assert torch.equal(weights(), weights("new/baseline.pth"))


def test_resume_refuses_another_runs_checkpoint(cli, model, data):
    assert "other lr" in cli.refuses("train", *TINY, "--resume", "--lr", 0.01)
    assert "other epochs" in cli.refuses("train", *TINY, "--resume", "--epochs", 1)
    next((data / "train").iterdir()).unlink()
    assert "other clips" in cli.refuses("train", *TINY, "--resume")


def test_a_diverged_run_stops_and_the_last_good_model_stays(cli, model):
    before = model.read_bytes()
    assert "diverged" in cli.refuses("train", *TINY, "--lr", 1e30)
    assert model.read_bytes() == before


def test_bf16_stays_near_fp32_without_being_it(cli, model):
    exact = torch.load(model, weights_only=True)["history"]
    cli.ok("train", *TINY, "--precision", "bf16")
    mixed = torch.load(model, weights_only=True)["history"]
    assert mixed != exact
    assert mixed == pytest.approx(exact, rel=0.01)


LAYOUTS = {
    "channels last": lambda weight: weight.contiguous(memory_format=torch.channels_last),
    "transposed": lambda weight: weight.mT.contiguous().mT,
    "slice": lambda weight: weight.repeat_interleave(2, 3)[..., ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_parameter_of_any_layout_moves_as_under_torchs_adam(layout):
    torch.manual_seed(0)
    start, target = torch.randn(2, 4, 3, 2, 5)
    ours, theirs = (torch.nn.ParameterList([w]) for w in (LAYOUTS[layout](start), start.clone()))
    step, optimiser = AdamStep(ours, torch.full((3,), 0.1)), torch.optim.Adam(theirs, 0.1)
    for _ in range(3):
        step(lambda _: (ours[0] - target).square().sum(), target)
        optimiser.zero_grad()
        (theirs[0] - target).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours[0], theirs[0])
