"""Time and peak memory of `casewatch check`, as whole processes: python bench/contracts.py [--rows N]

Exits 1 if a goal is missed. The verdict and the metrics are checked too, so that a quick wrong answer does not count.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONTRACT = """\
version: 1
name: bench
sources:
  csv:
    eval_name: {fixed: bench}
    metrics:
      - score
      - {column: id, aggregate: count, as: rows}
      - {column: verdict, aggregate: pass_rate, as: pass_rate}
      - {column: wait_ms, aggregate: p95, as: wait_p95}
      - {column: score, as: urgent_score, filter: {column: lane, equals: urgent}}
required_evals:
  - name: bench
    rules:
      - {metric: score, operator: ">=", baseline: fixed, threshold: 0.5}
      - {metric: rows, operator: ">", baseline: fixed, threshold: 0}
      - {metric: pass_rate, operator: ">=", baseline: fixed, threshold: 0.5}
      - {metric: wait_p95, operator: "<=", baseline: fixed, threshold: 2000}
      - {metric: urgent_score, operator: ">=", baseline: fixed, threshold: 0.5}
on_violation: {action: block}
"""


def write_rows(path: Path, rows: int) -> float:
    """Returns the mean score."""
    draw, total = random.Random(1), 0.0
    with path.open("w") as file:
        file.write("id,lane,reply,score,wait_ms,verdict\n")
        for index in range(rows):
            score, lane = round(draw.uniform(0.5, 1), 6), ("urgent", "local", "bulk")[index % 3]
            reply = f'"Parcel {index}, signed for at the door, arrives ""soon"""'
            file.write(
                f"case-{index},{lane},{reply},{score},{draw.uniform(50, 2000):.1f},{'pass' if index % 9 else 'fail'}\n"
            )
            total += score
    return total / rows


def check(folder: Path) -> tuple[float, float, dict[str, float]]:
    """Seconds, peak MiB and the metrics of one process."""
    command = [sys.executable, "-m", "casewatch", "check", "-c", "contract.yaml", "-e", "results.csv", "--json"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with (folder / "out.json").open("wb") as out:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"the check exited {process.returncode}")
    metrics = json.loads((folder / "out.json").read_text())["contracts"][0]["results"][0]["metrics"]
    return seconds, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024), metrics


def measure(rows: int, repeats: int, goal_seconds: float, goal_mib: float = 500) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "contract.yaml").write_text(CONTRACT)
        mean = write_rows(folder / "results.csv", rows)
        size = (folder / "results.csv").stat().st_size / 1024**2
        runs = [check(folder) for _ in range(repeats)]
    if any(metrics["rows"] != rows or not math.isclose(metrics["score"], mean) for *_, metrics in runs):
        sys.exit("the check gave wrong metrics")
    seconds, mib = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
    met = seconds <= goal_seconds and mib <= goal_mib
    print(
        f"{rows:>9,} rows ({size:.1f} MiB): {seconds:.3f} s (median of {repeats}), {mib:.0f} MiB at most; "
        f"goal {goal_seconds} s and {goal_mib} MiB: {'met' if met else 'MISSED'}"
    )
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    sys.exit(not all([measure(20, 15, 0.2), measure(parser.parse_args().rows, 3, 10)]))
