from pathlib import Path

import numpy as np
import pytest
import torch
from support.project import TINY
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from rotorear.config import load_settings
from rotorear.errors import RotorearError
from rotorear.runtime.randomness import seeded, shuffled
from rotorear.training import Checkpoints, Run, TrainingConfig, train

CPU = torch.device("cpu")


def weights(path="model/baseline/baseline.pth"):
    return torch.cat([t.flatten() for t in torch.load(path, weights_only=True)["state"].values()])


def test_batches_come_in_a_data_loaders_order():
    torch.manual_seed(5)
    loader = DataLoader(range(23), batch_size=4, shuffle=True)
    expected = [torch.cat(list(loader)).tolist() for _ in range(3)]
    torch.manual_seed(5)
    assert [shuffled(23).tolist() for _ in range(3)] == expected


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
    config, optimiser = settings(epochs=3, lr=0.1), torch.optim.Adam(theirs, 0.1)
    train(ours, lambda _: (ours[0] - target).square().sum(), [torch.zeros(1)], config)
    for _ in range(3):
        optimiser.zero_grad()
        (theirs[0] - target).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours[0], theirs[0])


def settings(**values):
    return load_settings(**values).pick(TrainingConfig)


OPTIMISERS = [
    kind
    for kind in vars(torch.optim).values()
    if isinstance(kind, type) and kind.__name__ not in ("Optimizer", "SparseAdam")  # no dense step
]
SCHEDULERS = {
    "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, 8),
    "restarts": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 3),
    "one cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.1, 9),
    "cyclic": lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 3),
    "milestones": lambda o: lr_scheduler.MultiStepLR(o, [2, 5]),
    "numpy": lambda o: lr_scheduler.LambdaLR(o, lambda step: np.cos(step / 8)),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, "max", patience=2),
    "sequence": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o), lr_scheduler.ExponentialLR(o, 0.8)], [5]
    ),
}


def fit_a_line(checkpoints, optimiser_kind=torch.optim.Adam, schedule=None, epochs=4):
    with seeded(0, CPU):
        network, run = (
            torch.nn.Linear(3, 2, False),
            Run(settings(epochs=epochs), CPU, 2, checkpoints),
        )
        optimiser = optimiser_kind(network.parameters(), lr=0.05)
        schedulers = [schedule(optimiser)] if schedule else []

        def closure():
            optimiser.zero_grad()
            (loss := (network(torch.randn(4, 3)) - 1).square().mean()).backward()
            return loss

        for _ in run.epochs(network, optimiser, *schedulers):
            for _ in range(2):
                run.log(optimiser.step(closure))
                for scheduler in schedulers:
                    plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
                    scheduler.step(0.0) if plateau else scheduler.step()
        return network.weight.tolist(), run.losses


@pytest.mark.parametrize(
    "recipe",
    [
        *(pytest.param({"optimiser_kind": kind}, id=kind.__name__) for kind in OPTIMISERS),
        *(pytest.param({"schedule": make}, id=name) for name, make in SCHEDULERS.items()),
    ],
)
def test_any_optimiser_or_scheduler_resumes(tmp_path, interrupted_after, recipe):
    with pytest.raises(KeyboardInterrupt), interrupted_after(5):
        fit_a_line(Checkpoints(tmp_path / "m.pth"), **recipe)
    with interrupted_after(4):  # it may take only the steps that are left
        resumed = fit_a_line(Checkpoints(tmp_path / "m.pth", resume=True), **recipe)
    assert resumed == fit_a_line(None, **recipe)


def test_a_scheduled_run_cannot_be_extended(tmp_path):
    fit_a_line(Checkpoints(tmp_path / "m.pth"), schedule=SCHEDULERS["cosine"])
    with pytest.raises(RotorearError, match="other epochs"):
        fit_a_line(Checkpoints(tmp_path / "m.pth", True), schedule=SCHEDULERS["cosine"], epochs=5)


def test_a_scheduler_that_would_not_be_resumed_is_refused():
    network = torch.nn.Linear(1, 1)
    SCHEDULERS["cosine"](optimiser := torch.optim.SGD(network.parameters()))
    with pytest.raises(RotorearError, match="optimiser, scheduler"):
        next(Run(settings(), CPU, 1).epochs(network, optimiser))
