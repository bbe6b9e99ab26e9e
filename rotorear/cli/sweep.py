"""The command that runs a grid of settings and seeds."""

import logging
import sys
from argparse import Namespace
from pathlib import Path

from rotorear.cli.flags import (
    assignment,
    command,
    flag,
    given_settings,
    setting_flags,
    settings_from,
)
from rotorear.config import KEY_TYPES
from rotorear.errors import RotorearError

_VARY_HELP = "a setting or a detector's parameter, and its values; may be repeated"


@command(
    flag("--out", "DIR", Path, "for all results", required=True),
    flag("--seeds", "N", str, "[only --seed]", nargs="+", default=[]),
    flag("--vary", "KEY=A,B", assignment, _VARY_HELP, action="append", default=[]),
    setting_flags(*KEY_TYPES),
)
def sweep(arguments: Namespace) -> None:
    """Run every combination of some settings with several seeds, and rank them by eval."""
    settings_from(arguments)  # a mistyped flag is refused before the slow imports
    varied = {key: [value.strip() for value in text.split(",")] for key, text in arguments.vary}
    if len(varied) < len(arguments.vary):
        raise RotorearError("Vary each key once, with commas between its values.")
    from rotorear.challenge import summary, sweep
    from rotorear.challenge.official import ORIGIN_NOTES
    from rotorear.challenge.printing import print_table
    from rotorear.challenge.record import METRICS_FILE
    from rotorear.challenge.results import notes_on_training
    from rotorear.metrics import percent
    from rotorear.storage.files import read_json, write_file
    from rotorear.storage.outputs import Kind, prepare_outputs

    out, seeds = arguments.out, [seed for word in arguments.seeds for seed in word.split(",")]
    runs, rows = sweep.plan(arguments.config, given_settings(arguments), seeds, varied, out), []
    table = Kind("summary", rb"\A(\||\\begin\{tabular\}).*seeds")
    prepare_outputs((out / "summary.md", table), (out / "summary.tex", table))
    for handler in logging.getLogger("rotorear").handlers:  # one line a run is enough
        handler.setLevel(logging.WARNING)
    for number, (row, reused) in enumerate(sweep.sweep(runs, out), 1):
        rows.append(row)
        seconds = f"{row['seconds'] or 0:.1f} s"
        work = "reused: its code, settings and data are unchanged" if reused else seconds
        outcome = row["error"] or f"eval AUC {percent(row['eval_auc'])}, {work}"
        print(f"[{number}/{len(runs)}] {Path(row['run']).name}: {outcome}", file=sys.stderr)
    cells = summary.summarise(rows, list(varied))
    write_file(out / "summary.md", summary.as_markdown(cells))
    write_file(out / "summary.tex", summary.as_latex(cells))
    print_table(cells)
    ranked = any(row["eval_auc"] is not None for row in rows)
    print(
        "In percent, as mean ± sd over seeds;",
        "ranked by eval." if ranked else "not ranked, for want of an eval AUC.",
    )
    finished = [read_json(out / row["run"] / METRICS_FILE) for row in rows if not row["error"]]
    notes = [ORIGIN_NOTES[figures["data"]] for figures in finished]
    notes += [note for figures in finished for note in notes_on_training(figures)]
    print(*dict.fromkeys(notes), end=" ")
    print(f"Wrote {sweep.RUNS_FILE}, summary.md and summary.tex in {out}.")
    if failed := len(rows) - len(finished):
        raise RotorearError(f"{failed} of {len(rows)} runs failed; {sweep.RUNS_FILE} says why.")
