"""Runs under random faults, killed at random moments: python bench/soak.py [--runs N] [--seed N]

Each lane is one project, whose cache and history last through all its runs. Exits 1 unless:
- nothing passes that the server's true answers would fail;
- no reply is asked for again once a run has judged it, or (at concurrency 1) has gone on to its next call;
- every run that gave a verdict is whole in the history at the end.
The seed fixes the plan and the faults; the moment of a kill also depends on the machine.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import TimeoutExpired

import duckdb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from model_server import ModelServer, Raw, Seen, completion, verdicts
from projects import Project

CASES, LANES = 8, 4
FAULTS = (
    Raw("oops", 500),
    Raw({}, 429, {"retry-after-ms": "20"}),
    Raw({"error": {"message": "bad key"}}, 401),
    Raw({"error": {"message": "overloaded"}}),
    Raw("<!DOCTYPE html><title>fine</title>", headers={"content-type": "text/html"}),
    Raw('{"choices": [{"message": {"content": "fine'),
    Raw(""),
    "dropped",
    "slow",
)
MODEL_FAULTS = (*FAULTS, Raw(completion("fine", finish="length")))


class Lane:
    def __init__(self, root: Path, seed: str, kind: str, concurrency: int) -> None:
        self.project, self.server, self.random = Project(root), ModelServer(), random.Random(seed)
        self.kind, self.concurrency, self.seed = kind, concurrency, seed
        self.server.answer = self.server.grade = self.reply
        self.counts: Counter[str] = Counter()
        self.inputs = [""] * CASES
        self.wrong: set[str] = set()  # the inputs that the server answers wrongly
        self.stored: set[str] = set()  # the calls that casewatch has surely stored
        self.finished: dict[str, str] = {}
        self.usual_seconds = 2.0

    def reply(self, seen: Seen) -> Raw:
        text = seen.graded.split()[0] if seen.is_grading else seen.body.get("input") or seen.text
        call = f"{'grade' if seen.is_grading else 'answer'} {text}"
        self.counts["calls"] += 1
        self.counts["WRONG: paid for twice"] += call in self.stored
        if self.concurrency == 1 and self.last_good:
            self.stored.add(self.last_good)
        self.last_good, self.tries[call] = None, self.tries[call] + 1
        chance = random.Random(f"{self.seed} {self.number} {call} {self.tries[call]}")
        time.sleep(chance.uniform(0, 0.03))
        plain = self.kind == "http" and not seen.is_grading
        if chance.random() < self.fault_rate:
            self.counts["faults"] += 1
            fault = chance.choice(FAULTS if plain else MODEL_FAULTS)
            if isinstance(fault, Raw):
                return fault
            time.sleep(3.5 if fault == "slow" else 0)
            raise ConnectionResetError
        answer = (
            verdicts("fine" in seen.graded) if seen.is_grading else f"{text} {'bad' if text in self.wrong else 'fine'}"
        )
        self.last_good = call
        return Raw(json.dumps(answer) if plain else completion(answer))

    def prepare(self) -> bool:
        """Edit some cases. Whether the run is to be fresh."""
        for n in range(CASES):
            if not self.inputs[n] or self.random.random() < (0.6 if self.inputs[n] in self.wrong else 0.25):
                self.inputs[n] = f"q{n}-{self.number}"
                if self.random.random() < 0.1:
                    self.wrong.add(self.inputs[n])
            wanted = {"rubric": "Is fine"} if n % 2 else {"assert_": [{"not_contains": "bad"}]}
            self.project.case(f"c{n}", input=self.inputs[n], **wanted)
        model = {"openai": {"model": "m", "base_url": self.server.url}}
        system = model if self.kind == "openai" else {"http": {"url": self.server.url}, "version": "1"}
        self.project.suite(system=system, grader=model, concurrency=self.concurrency, timeout=3, retries=1)
        return self.random.random() < 0.15

    def run(self, number: int, calm: bool) -> None:
        self.number, self.last_good, self.tries = number, None, Counter[str]()
        self.fault_rate = 0 if calm else self.random.choice((0, 0.1, 0.3))
        if fresh := self.prepare():
            self.stored.clear()
        began, kill = time.monotonic(), not calm and self.random.random() < 0.5
        moment = self.random.uniform(0.1, 1.1) * self.usual_seconds
        process = self.project.start("run", "--json", *(["--fresh"] if fresh else []))
        self.counts["runs"] += 1
        try:
            out, err = process.communicate(timeout=moment if kill else 120)
        except TimeoutExpired:
            process.kill()
            process.communicate()
            self.counts["killed" if kill else "WRONG: hung"] += 1
            time.sleep(0.1)  # for requests that were on their way
            return
        if not self.fault_rate:
            self.usual_seconds = time.monotonic() - began
        run = json.loads(out)
        self.counts[run["status"]] += 1
        crashed = "Traceback" in err or not run["suites"]
        self.counts["WRONG: crashed"] += crashed
        if crashed:
            print(run["reasons"], err[-500:], file=sys.stderr)
        self.counts["WRONG: false green"] += process.returncode == 0 and not self.wrong.isdisjoint(self.inputs)
        self.finished[run["id"]] = run["status"]
        for case in (case for suite in run["suites"] for case in suite["cases"] if case["status"] != "error"):
            self.counts["WRONG: case misjudged"] += (case["status"] == "fail") != (case["input"] in self.wrong)
            self.stored |= {f"answer {case['input']}", f"grade {case['input']}"}

    def soak(self, runs: int) -> Counter[str]:
        for number in range(runs):
            self.run(number, calm=number in (0, runs - 1))
        self.server.stop()
        with duckdb.connect(self.project.root / "reports/history.duckdb", read_only=True) as db:
            query = "SELECT run_id, runs.status, count(case_id) FROM runs LEFT JOIN results USING (run_id) GROUP BY ALL"
            kept = {run: (status, cases) for run, status, cases in db.execute(query).fetchall()}
        self.counts["in the history"] = len(kept)
        self.counts["WRONG: lost from the history"] = sum(
            kept.get(run, [None])[0] != status for run, status in self.finished.items()
        )
        self.counts["WRONG: half in the history"] = sum(cases != CASES for _, cases in kept.values())
        return self.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    given, total = parser.parse_args(), Counter[str]()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(LANES) as pool:
        shapes = (("openai", 1), ("openai", 4), ("http", 1), ("http", 4))
        lanes = [Lane(Path(folder, str(n)), f"{given.seed} {n}", *shape) for n, shape in enumerate(shapes)]
        for counts in pool.map(lambda lane: lane.soak(given.runs // LANES), lanes):
            total.update(counts)
    for name, count in sorted(total.items()):
        print(f"{count:6}  {name}")
    return int(any(count for name, count in total.items() if name.startswith("WRONG")))


if __name__ == "__main__":
    sys.exit(main())
