"""Time default runs of `trellis run` on all cores, beside those of another checkout.

git worktree add ../earlier COMMIT && python -m benchmarks.performance.whole_runs ../earlier
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[2]
RUNS = {
    "DD": ("anomaly", "auc"),
    "NCI1": ("anomaly", "auc"),
    "Cora": ("nodes", "accuracy"),
    "CS": ("nodes", "accuracy"),
}


def timed(checkout: Path, dataset: str) -> tuple[float, float]:
    """Return a run's seconds and its figure. Python imports from the folder that it runs in."""
    task, metric = RUNS[dataset]
    keys = ["--set", f"task={task}", "--set", f"dataset={dataset}"]
    with tempfile.TemporaryDirectory() as out:
        start, command = time.perf_counter(), [sys.executable, "-m", "trellis", "run", *keys]
        subprocess.run([*command, "--out", out], cwd=checkout, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        return seconds, 100 * json.loads(Path(out, "summary.json").read_text())["metrics"][metric]


if __name__ == "__main__":
    print("| Data | The other | This | Ratio | Its figure | Ours |\n|---|---|---|---|---|---|")
    for name in sys.argv[2:] or RUNS:
        (before, theirs), (now, ours) = timed(Path(sys.argv[1]), name), timed(HERE, name)
        cells = f"{before:.1f} s | {now:.1f} s | {before / now:.1f}x | {theirs:.1f} | {ours:.1f}"
        print(f"| {name} | {cells} |", flush=True)
