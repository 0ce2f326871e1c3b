"""Commands on a large history, timed as whole processes: python bench/history.py [--cases N] [--weeks N]

It records one real run, tells it again for each week through the same code, and checks what `prune` finds.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from casewatch.history.pending import set_aside
from casewatch.history.store import open_history
from casewatch.storage.results import read_results

TWIN_EVERY = 10
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def write_project(root: Path, cases: int) -> None:
    """One file a case, all with one expectation, which is the hardest for `prune`. Every tenth repeats the last."""
    draw = random.Random(1)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(2, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(10, 3010)]
    suite = root / "evals/bench"
    suite.mkdir(parents=True)
    (suite / "_suite.yaml").write_text("system: {replay: answers.jsonl}\ngate: {threshold: 0.5}\n")
    with (root / "answers.jsonl").open("w") as answers:
        text = ""
        for number in range(cases):
            text = f"{text}?" if number % TWIN_EVERY == 1 else " ".join(draw.choices(words, weights, k=15))
            checks = "assert:\n  - contains: refund\n  - not_contains: guaranteed\n"
            (suite / f"c{number}.yaml").write_text(f"input: Ask {text}\ntags: t{number // 10 % 8}\n{checks}")
            output = ("Sorry. " if number % 50 == 9 else "A refund. ") + " ".join(draw.choices(words, weights, k=50))
            answers.write(json.dumps({"id": f"c{number}", "output": output, "latency_ms": draw.randint(200, 900)}))
            answers.write("\n")


def add_weeks(reports: Path, weeks: int) -> list[float]:
    """Gives the seconds that each took to record."""
    run, taken = read_results(reports / "latest/results.json"), []
    for week in range(weeks, 0, -1):
        started = datetime.now(UTC) - timedelta(weeks=week)
        cases = tuple(
            replace(
                case,
                output=f"{case.output} {week}",  # a model seldom repeats itself
                status="fail" if number % 100 == 5 and week % 7 == number % 7 else case.status,
            )
            for number, case in ((int(case.id[1:]), case) for case in run.suites[0].cases)
        )
        stamp = {"id": f"{started:%Y%m%d-%H%M%S}-000000", "started": f"{started:%Y-%m-%dT%H:%M:%SZ}"}
        past = replace(run, fresh=True, suites=(replace(run.suites[0], cases=cases),), **stamp)
        began = time.perf_counter()
        set_aside(past, reports)
        with open_history(reports, [], must_write=True):
            pass
        taken.append(time.perf_counter() - began)
    return taken


def timed(root: Path, *arguments: str, times: int = 3) -> tuple[float, str]:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        command = [sys.executable, "-m", "casewatch", *arguments]
        done = subprocess.run(command, cwd=root, env=ENV, check=True, capture_output=True, text=True)
        taken.append(time.perf_counter() - began)
    return statistics.median(taken), done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--weeks", type=int, default=52)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        history = root / "reports/history.duckdb"
        write_project(root, given.cases)
        print(f"run, with a new history   {timed(root, 'run')[0]:.2f} s")
        history.unlink()
        taken = add_weeks(history.parent, given.weeks)
        early, late = statistics.median(taken[:5]), statistics.median(taken[-5:])
        print(f"recording one run         {early:.3f} s at first, {late:.3f} s at last, {max(taken):.3f} s at worst")
        print(f"history.duckdb            {history.stat().st_size / 2**20:.0f} MiB")
        for command in ("history", "report", "ratchet", "run"):
            print(f"{command:26}{timed(root, command)[0]:.2f} s")
        seconds, out = timed(root, "prune", "--json")
        found = {one["id"] for one in json.loads(out)["suites"][0]["proposed"]}
        planted = {f"c{number}" for number in range(1, given.cases, TWIN_EVERY)}
        print(f"{'prune':26}{seconds:.2f} s; {len(found & planted):,} of {len(planted):,} twins found")
        if given.weeks >= 26 and found != planted:
            sys.exit(f"prune was wrong about {len(found ^ planted):,} cases")


if __name__ == "__main__":
    main()
