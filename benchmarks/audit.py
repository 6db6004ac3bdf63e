"""How often an audit's 95% intervals hold the true value, in simulation."""

import numpy as np

from benchmarks.scoring import print_table
from kpt.audit import estimate

ROWS = 2000
# The classes' shares, and how often a prediction is right.
CASES = {
    "4 even classes": ([0.25] * 4, 0.85),
    "80%, 15% and 5%": ([0.8, 0.15, 0.05], 0.7),
    "10 even classes": ([0.1] * 10, 0.9),
    "87% and 13%": ([0.87, 0.13], 0.95),
}


def coverage(shares: list[float], right: float, checked: int, trials: int) -> tuple[float, float]:
    """For the accuracy, and for the class shares, in percent."""
    random = np.random.default_rng(0)
    truth = random.choice(len(shares), ROWS, p=shares)
    wrong = (truth + random.integers(1, min(3, len(shares)), ROWS)) % len(shares)
    guesses = np.where(random.random(ROWS) < right, truth, wrong)
    held = []
    for _ in range(trials):
        drawn = random.choice(ROWS, checked, replace=False)
        found = estimate(guesses.tolist(), list(zip(guesses[drawn], truth[drawn], strict=True)))
        pairs = [(found.accuracy, np.mean(guesses == truth))]
        pairs += [(share, np.mean(truth == label)) for label, share in found.shares.items()]
        held.append([interval.low <= value <= interval.high for interval, value in pairs])
    rates = 100 * np.mean(held, axis=0)
    return float(rates[0]), float(rates[1:].mean())


if __name__ == "__main__":
    header = ["Classes", "Accuracy, 100 rows", "Shares, 100 rows", "Accuracy, 300", "Shares, 300"]
    print_table(
        header,
        (
            [name, *coverage(*own, 100, 400), *coverage(*own, 300, 400)]
            for name, own in CASES.items()
        ),
        mean=True,
    )
