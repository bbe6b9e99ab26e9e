"""Train a detector on the healthy clips. The same as `rotorear train`."""

from rotorear.cli import run_script

if __name__ == "__main__":
    raise SystemExit(run_script("train"))
