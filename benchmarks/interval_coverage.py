"""How often the 95% interval holds the true mean of correlated steps, beside the plain sem's.

python benchmarks/interval_coverage.py
"""

import random
import sys
from pathlib import Path

from hwtui.analysis.statistics import summarise

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.analysis.test_statistics import correlated

RUNS, COUNTS = 2000, (30, 100, 300, 1200)

if __name__ == "__main__":
    generator = random.Random(0)
    print(f"| Lag-1 correlation | {' | '.join(f'{count} steps' for count in COUNTS)} |")
    print("|---" + "|--:" * len(COUNTS) + "|")
    for correlation in (0, 0.5, 0.9, 0.99):
        cells = []
        for count in COUNTS:
            summaries = [summarise(correlated(count, correlation, generator)) for _ in range(RUNS)]
            errors = [(abs(summary.mean_ms - 100) / summary.mean_ms * 100, summary) for summary in summaries]
            ours = sum(error <= summary.ci95_pct for error, summary in errors) / RUNS
            plain = sum(error <= 1.96 * summary.sem_pct for error, summary in errors) / RUNS
            cells.append(f"{ours:.0%} ({plain:.0%})")
        print(f"| {correlation} | {' | '.join(cells)} |")
