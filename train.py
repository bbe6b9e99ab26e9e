"""Train the baseline on the healthy clips.

    python train.py [--epochs 100] [--lr 1e-3] [--eval-every 5] [--resume]    # --help lists all

The network is in model.py, the features and batches in dataset.py, and the loop here. These files
are the only copy: `rotorear run`, `sweep` and `submit` and the Python API use what you write in
them. docs/recipes.md has short, tested edits to start from.
"""

import torch

from rotorear.challenge.job import Job
from rotorear.cli import run_script
from rotorear.dataset import DroneClips
from rotorear.model import WaveNet
from rotorear.training import Run


def fit(network: WaveNet, clips: DroneClips, run: Run) -> None:
    """The official recipe: Adam at a constant rate, on the mean squared prediction error.

    The network is new, seeded and on the device. A keyword that you add to this function, such as
    `weight_decay: float = 0`, can be set with --param and varied in a sweep.
    """
    # Any torch.optim optimiser will do. `fused` updates all the weights in one kernel.
    optimiser = torch.optim.Adam(network.parameters(), lr=run.lr, fused=True)

    # On a GPU this adds bf16 and, for a long run, torch.compile with CUDA graphs. It takes any
    # function of tensors, and leaves the rest of the loop as ordinary PyTorch.
    errors = run.accelerate(network.errors)

    # run.epochs saves what it is given, restores it under --resume, and stops if the loss turns
    # NaN. Give it your scheduler too, and anything else that has a state_dict.
    for epoch in run.epochs(network, optimiser):
        for batch in clips.batches(run.batch_size):
            optimiser.zero_grad()
            loss = errors(batch.log_mel, batch.drone, batch.direction).mean()
            loss.backward()
            optimiser.step()
            run.log(loss, len(batch.log_mel))  # unlike loss.item(), it does not wait for the GPU


def main(job: Job) -> None:
    """The steps around the loop. They serve every --detector, and wavenet's calls `fit` above."""
    detector = job.new_detector()
    clips = job.read("train")  # decodes each file once, and stops at a bad one
    with job.training() as checkpoints:
        detector.fit(clips, checkpoints)
        job.save_model()  # model/baseline/baseline.pth; an earlier one is kept beside it


if __name__ == "__main__":
    raise SystemExit(run_script("train", main))
