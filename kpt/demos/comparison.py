"""Say whether ways of prompting really differ."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from kpt.audit import Interval
from kpt.plots import plotting


class Outcome(NamedTuple):
    score: float
    lead: Interval
    """Over the baseline, on the same queries."""
    by_set: list[float]


@dataclass(frozen=True)
class Comparison:
    outcomes: dict[str, Outcome]
    baseline: str
    queries: int

    @property
    def verdict(self) -> str:
        findings = [
            f"{name} is {'better' if lead.low > 0 else 'worse'} than {self.baseline}"
            for name, (_, lead, _) in self.outcomes.items()
            if lead.low > 0 or lead.high < 0
        ]
        if not findings:
            return (
                f"On these {self.queries} queries, they cannot be told apart from {self.baseline}."
            )
        rest = "; the rest cannot be told apart from it" * (len(findings) < len(self.outcomes) - 1)
        return f"On these {self.queries} queries, {' and '.join(findings)}{rest}."

    def __str__(self) -> str:
        width = max(map(len, self.outcomes))
        lines = [
            f"{name:{width}}  {score:.3f}"
            + f"  {lead.estimate:+.3f} ({lead.low:+.3f} to {lead.high:+.3f})"
            * (name != self.baseline)
            for name, (score, lead, _) in self.outcomes.items()
        ]
        return "\n".join(
            [f"{'':{width}}  score  against {self.baseline} (95% interval)", *lines, self.verdict]
        )

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw each set's score and each interval, as PNG, SVG or PDF by the file's ending."""
        base = self.outcomes[self.baseline].score
        with plotting(Path(path), height=1.6 + 0.4 * len(self.outcomes)) as axes:
            for row, (score, lead, by_set) in enumerate(self.outcomes.values()):
                axes.plot(by_set, [row + 0.2] * len(by_set), "|", color="grey")
                axes.plot(
                    [base + lead.low, score, base + lead.high],
                    [row] * 3,
                    "-o",
                    markevery=[1],
                    color="C0",
                )
            axes.axvline(base, color="grey", linestyle=":")
            axes.set_yticks(range(len(self.outcomes)), list(self.outcomes))
            axes.set(
                ylim=(len(self.outcomes) - 0.5, -0.5),
                xlabel=f"Score, its 95% interval against {self.baseline}, and each set's score",
            )


def compare_scores(scores: Mapping[str, Sequence[Sequence[float]]], baseline: str) -> Comparison:
    """`scores` holds a (sets, queries) table for each name."""
    tables = {name: np.array(own, dtype=float) for name, own in scores.items()}
    outcomes = {
        name: Outcome(
            float(own.mean()),
            Interval(0, 0, 0) if name == baseline else _lead(own, tables[baseline]),
            own.mean(axis=1).tolist(),
        )
        for name, own in tables.items()
    }
    return Comparison(outcomes, baseline, tables[baseline].shape[1])


def _lead(ours: np.ndarray, theirs: np.ndarray) -> Interval:
    """Welch's interval, over the luck of the queries and that of drawing each side's sets."""
    differences = ours.mean(axis=0) - theirs.mean(axis=0)
    samples = [
        each for each in (differences, ours.mean(axis=1), theirs.mean(axis=1)) if len(each) > 1
    ]
    variances = np.array([each.var(ddof=1) / len(each) for each in samples]) + 1e-30
    freedom = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in samples]).sum()
    # A few queries that all differ alike prove little, although their variance is 0.
    margin = max(
        student.ppf(0.975, freedom) * variances.sum() ** 0.5,
        3 * np.abs(differences).max() / len(differences),
    )
    lead = float(differences.mean())
    return Interval(lead, lead - float(margin), lead + float(margin))
