"""Runs under random faults, killed at random moments: python bench/soak.py [--runs N] [--seed N] [LANE...]

Each lane is one project, whose cache and history last through all its runs. Its system is a model, a server, or an
application behind the gateway, with or without a baseline. Exits 1 unless:
- nothing passes that the server's true answers would fail;
- no reply is asked for again once a run has judged it, or (at concurrency 1) has gone on to its next call;
- against a baseline, further trials confirm each case that broke, and clear each that failed only once;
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
from provider import Failure, Provider, Turn

CASES = 8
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
STREAM_FAULTS = (Failure(500), Failure(429), Failure(401), "drop", "end", "error")
# As careless as can be: it takes half a stream for the whole, and apologises for any failure.
APP = """
import json, os, httpx2

def ask(step, text):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": f"{step} {text}"}]}
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"content-type": "application/json"}
    with httpx2.stream("POST", url, json=body, headers=headers, timeout=30) as reply:
        events = [json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {")]
    return "".join(one["delta"].get("content", "") for event in events for one in event.get("choices", ()))

def answer(number):
    try:
        return ask("answer", ask("find", open("index.txt").read().split()[int(number)]))
    except Exception:
        return "Sorry."
"""


class Lane:
    def __init__(self, root: Path, seed: str, kind: str, concurrency: int) -> None:
        self.project, self.server, self.random = Project(root), self.serve(), random.Random(seed)
        self.kind, self.concurrency, self.seed = kind, concurrency, seed
        self.counts: Counter[str] = Counter()
        self.inputs = [""] * CASES
        self.wrong: set[str] = set()  # the inputs that the server answers wrongly
        self.stored: set[str] = set()  # the calls that casewatch has surely stored
        self.finished: dict[str, str] = {}
        self.usual_seconds = 2.0

    def serve(self) -> ModelServer:
        server = ModelServer()
        server.answer = server.grade = self.reply
        return server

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
        self.check(run)

    def check(self, run: dict) -> None:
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


class ApplicationLane(Lane):
    """Its cases stay the same, and the index that it reads changes. The kind "gate" accepts its first run."""

    def __init__(self, *shape) -> None:
        super().__init__(*shape)
        self.unlucky: set[str] = set()  # the inputs whose next answer alone is wrong
        self.project.env["OPENAI_BASE_URL"] = self.server.url
        self.project.write("app.py", APP)
        gate = {"threshold": 0.25, "max_newly_failing": 0} if self.kind == "gate" else {}
        self.project.suite(system={"python": "app.py:answer"}, gate=gate, concurrency=self.concurrency, retries=1)
        for n in range(CASES):
            self.project.case(f"c{n}", input=str(n), assert_=[{"not_contains": "bad"}])

    def serve(self) -> Provider:
        return Provider(self.reply)

    def reply(self, seen) -> Turn | Failure:
        step, _, text = seen.text.partition(" ")
        self.counts["calls"] += 1
        self.counts["WRONG: paid for twice"] += text in self.stored
        self.tries[seen.text] += 1
        chance = random.Random(f"{self.seed} {self.number} {seen.text} {self.tries[seen.text]}")
        time.sleep(chance.uniform(0, 0.03))
        # These runs make many calls, and with faults as frequent as the others' none would reach a verdict.
        fault = chance.choice(STREAM_FAULTS) if chance.random() < self.fault_rate / 2 else None
        self.counts["faults"] += bool(fault)
        if isinstance(fault, Failure):
            return fault
        if step == "find":
            return Turn(text, cut=fault)
        bad = text in self.wrong or (text in self.unlucky and not fault)
        self.unlucky -= {text} if bad else set()
        return Turn(f"After much thought about it, {text} is {'bad' if bad else 'fine'}", cut=fault)

    def prepare(self) -> bool:
        for n in range(CASES):
            if not self.inputs[n] or self.random.random() < (0.6 if self.inputs[n] in self.wrong else 0.25):
                self.inputs[n] = f"question-{n}-{self.number}"
                if self.number and self.random.random() < 0.15:
                    self.wrong.add(self.inputs[n])
                elif self.number and self.kind == "gate" and self.random.random() < 0.2:
                    self.unlucky.add(self.inputs[n])
        self.project.write("index.txt", " ".join(self.inputs))
        return self.random.random() < 0.15

    def check(self, run: dict) -> None:
        for case in (case for suite in run["suites"] for case in suite["cases"] if not case["error"]):
            text = self.inputs[int(case["input"])]
            self.counts["WRONG: judged half an answer"] += not case["output"].endswith(("bad", "fine"))
            if self.kind == "gate":
                self.counts["further trials"] += case["trials"] - 1
                broke = case.get("change") == "newly_failing"
                self.counts["WRONG: change misjudged"] += run["status"] != "ERROR" and broke != (text in self.wrong)
            else:
                self.counts["WRONG: case misjudged"] += (case["status"] == "fail") != (text in self.wrong)
                self.stored.add(text)
        if self.kind == "gate" and not self.fault_rate and self.number:
            self.check_again(run)
        if self.kind == "gate" and not self.number:
            accepting = self.project.start("accept")
            accepting.communicate()
            self.counts["WRONG: not accepted"] += accepting.returncode != 0

    def check_again(self, run: dict) -> None:
        """The same run again takes the same further trials, all from the cache."""
        calls = self.counts["calls"]
        again = json.loads(self.project.start("run", "--json").communicate()[0])
        self.finished[again["id"]] = again["status"]
        self.counts["WRONG: paid for twice"] += self.counts["calls"] - calls
        self.counts["WRONG: another verdict from the cache"] += again["status"] != run["status"]


LANES = {
    "openai-1": (Lane, "openai", 1),
    "openai-4": (Lane, "openai", 4),
    "http-1": (Lane, "http", 1),
    "http-4": (Lane, "http", 4),
    "application": (ApplicationLane, "application", 4),
    "gate": (ApplicationLane, "gate", 4),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=240, help="in all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("names", nargs="*", metavar="LANE", help=", ".join(LANES))
    given, total = parser.parse_args(), Counter[str]()
    if unknown := set(given.names) - set(LANES):
        parser.error(f"no lane {', '.join(unknown)}; choose from {', '.join(LANES)}")
    chosen = {name: LANES[name] for name in given.names or LANES}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        lanes = [make(Path(folder, name), f"{given.seed} {name}", *shape) for name, (make, *shape) in chosen.items()]
        for counts in pool.map(lambda lane: lane.soak(given.runs // len(lanes)), lanes):
            total.update(counts)
    for name, count in sorted(total.items()):
        print(f"{count:6}  {name}")
    return int(any(count for name, count in total.items() if name.startswith("WRONG")))


if __name__ == "__main__":
    sys.exit(main())
