"""A sweep's table of means and standard deviations over seeds, as text, Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

_FIGURES = {
    "eval_auc": "eval AUC",
    "test_auc": "test AUC",
    "S": "S",
    "eval_pauc": "eval pAUC",
    "test_pauc": "test pAUC",
    "dcase_score": "DCASE score",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "<": "$<$", ">": "$>$"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}

Cells = list[list[str]]


def summarise(rows: Sequence[Mapping[str, Any]], varied: Sequence[str]) -> Cells:
    """A header, then a row for each combination: the best on eval first, or else as given."""
    runs = pd.DataFrame(rows).astype(dict.fromkeys(_FIGURES.keys() & rows[0].keys(), float))
    figures = [key for key in _FIGURES if key in runs and runs[key].notna().any()]
    groups = [seeds for _, seeds in runs.groupby(list(varied), sort=False)] if varied else [runs]
    # A seed that failed counts against its combination.
    groups.sort(key=lambda seeds: -seeds["eval_auc"].fillna(-1).mean())
    return [
        [*varied, "seeds", *(_FIGURES[key] for key in figures)],
        *(
            [
                *(seeds[key].iloc[0] or "-" for key in varied),
                str((seeds["error"] == "").sum()),
                *(_mean_and_sd(seeds[key].dropna()) for key in figures),
            ]
            for seeds in groups
        ),
    ]


def _mean_and_sd(values: pd.Series[float]) -> str:
    spread = f" ± {values.std():.2f}" if len(values) > 1 else ""
    return f"{values.mean():.2f}{spread}" if len(values) else "-"


def as_markdown(cells: Cells) -> str:
    header, *rows = ([re.sub(r"[\\|*_<`\[]", r"\\\g<0>", cell) for cell in row] for row in cells)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def as_latex(cells: Cells) -> str:
    """For the booktabs package."""
    table = str.maketrans(_LATEX)
    header, *rows = (" & ".join(cell.translate(table) for cell in row) + r" \\" for row in cells)
    names = cells[0].index("seeds")
    begin = rf"\begin{{tabular}}{{{'l' * names}{'r' * (len(cells[0]) - names)}}}"
    return "\n".join(
        [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    )
