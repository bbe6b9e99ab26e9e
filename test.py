"""Score the test clips and, given their labels, print S. The same as `rotorear test`."""

from rotorear.cli import run_script

if __name__ == "__main__":
    raise SystemExit(run_script("test"))
