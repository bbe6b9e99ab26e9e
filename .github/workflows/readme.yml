# The README's commands, on each system that it names.
name: readme

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  commands:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - if: runner.os == 'macOS'
        run: brew install libomp # for the classifier's xgboost
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: rotorear demo
      - run: rotorear demo --own-drone
      - name: The three scripts, and a submission
        run: |
          rotorear simulate data --scale 0.1
          python train.py --epochs 1
          python eval.py
          python test.py
          rotorear submit
      - run: python -m pytest
