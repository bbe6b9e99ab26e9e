"""Score the eval clips and print each drone's AUC. The same as `rotorear eval`."""

from rotorear.cli import run_script

if __name__ == "__main__":
    raise SystemExit(run_script("eval"))
