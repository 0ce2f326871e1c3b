"""casewatch's own `accept`, `ratchet` and gate, on cases that pass by chance. Only the calls are stand-ins."""

import asyncio
import random
from collections import Counter
from types import SimpleNamespace

from msgspec.structs import replace

from casewatch.calls.sessions import Sessions
from casewatch.core.model import Case, Check, Gate, Reply, Suite
from casewatch.core.results import Usage
from casewatch.core.settings import OpenAI, SuiteFile, System
from casewatch.gate.summary import summarize
from casewatch.gate.verdict import Baselines
from casewatch.runner.case import run_case
from casewatch.runner.recheck import Trials, recheck
from casewatch.tools.thresholds.accept import build_baseline
from casewatch.tools.thresholds.measure import measure
from casewatch.tools.thresholds.ratchet import find_threshold, read_noise

USAGE = {"system": Usage(name="openai m", fingerprint="f")}
EXACT = (Check("equals", "exact", "right"),)


def from_counts(*counts):
    """The rates of cases, from how many passed 0, 1, 2... of their trials."""
    return [passes / (len(counts) - 1) for passes, count in enumerate(counts) for _ in range(count)]


def smooth(a, b):
    draw = random.Random(1)
    return [min(max(draw.betavariate(a, b), 0.005), 0.995) for _ in range(5000)]


RATES = {
    "gpt-4o": from_counts(129, 69, 61, 83, 87, 978),  # Atil and others, 2024: five runs at temperature 0
    "agent": from_counts(14, 12, 10, 4, 10),  # Yao and others, 2024: tau-bench's airline tasks
    "smooth": smooth(0.9, 0.2),  # most cases nearly steady, and none perfectly
}


class Chance:
    application, is_stateful = None, False

    def __init__(self, rates, draw):
        self.rates, self.draw, self.calls = rates, draw, 0

    async def __call__(self, request, validate):
        self.calls += 1
        return Reply("right" if self.draw.random() < self.rates[request.input] else "wrong")

    def most_trials(self, _):
        return None


async def first_round(suite, rates, draw):
    context = SimpleNamespace(replies=SimpleNamespace(note_renewed=lambda *_: None))
    system = Chance(rates, draw)
    sessions = Sessions(suite, system, context)
    trials = Trials(SimpleNamespace(suite=suite, system=system, context=context, sessions=sessions, plays_tools=False))
    trials.results = {case.id: await run_case(case, trials.callers) for case in suite.cases}
    return trials


async def set_up(rates, draw):
    """A first run, `accept` and `ratchet --apply`."""
    cases = tuple(Case(id=str(n), file="", input=n, checks=EXACT) for n in range(len(rates)))
    settings = SuiteFile(system=System(openai=OpenAI(model="m")), concurrency=1)
    suite = Suite(name="s", settings=settings, gate=Gate(), cases=cases)
    trials = await first_round(suite, rates, draw)
    run, _ = summarize(suite, list(trials.results.values()), USAGE, "full", Baselines())
    baseline = build_baseline(run, await measure(run, None, 5, lambda _: None, trials.callers), None)
    threshold = find_threshold(run.score, 0.02, read_noise(baseline, asks_a_model=True))
    return replace(suite, gate=Gate(threshold=threshold)), baseline


async def judge(suite, baseline, rates, draw):
    """Whether a run in which every request is new is red, and its calls for each case."""
    trials = await first_round(suite, rates, draw)
    await recheck(trials, baseline, whole=True)
    result, _ = summarize(suite, list(trials.results.values()), USAGE, "full", Baselines(baseline))
    return result.status != "PASS", trials.callers.system.calls / len(rates)


def break_one(rates, baseline, wanted):
    """The first case with such a record never passes, and two failing ones always do."""
    names = [int(entry.id) for entry in baseline.cases.values() if wanted(entry.rate)]
    fixed = [int(entry.id) for entry in baseline.cases.values() if not entry.passes][:2]
    return names and [0 if n == names[0] else 1 if n in fixed else rate for n, rate in enumerate(rates)]


def simulate(kind, size, teams, runs, only=None):
    """For each kind of change, the share of runs that were red; and "calls", for each case of a harmless one."""
    draw, red, total = random.Random(f"{kind} {size}"), Counter(), Counter()

    async def one_team():
        rates = draw.choices(RATES[kind], k=size)
        suite, baseline = await set_up(rates, draw)
        for name, changed in (
            *[("harmless", rates)] * runs,
            ("steady", break_one(rates, baseline, lambda rate: rate.share == 1)),
            ("four of five", break_one(rates, baseline, lambda rate: rate == (4, 5))),
            ("all worse", [rate * 0.8 for rate in rates]),
        ):
            if changed and only in (None, name):
                is_red, calls = await judge(suite, baseline, changed, draw)
                red.update({name: is_red, "calls": calls * (name == "harmless")})
                total.update({name: 1, "calls": name == "harmless"})

    async def all_teams():
        for _ in range(teams):
            await one_team()

    asyncio.run(all_teams())
    return {name: red[name] / count for name, count in total.items() if count}
