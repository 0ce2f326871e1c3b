"""Recorded noise: the rates that the simulation uses, and tau-bench's published pass^k."""

import csv
import json

import pytest
from simulation import RATES


def test_the_simulation_has_gpt_4os_own_rates(shared):
    with (shared / "data/llm-stability/gpt-4o-five-runs.csv").open() as file:
        rates = [sum(row[f"run{n}"] == row["expected"] for n in range(1, 6)) / 5 for row in csv.DictReader(file)]
    assert sorted(rates) == RATES["gpt-4o"]


def test_replaying_tau_benchs_trials_gives_its_pass_k(shared, project):
    rows = [json.loads(line) for line in (shared / "data/tau-bench/gpt-4o-airline.jsonl").open()]
    answers = ({"id": f"t{row['task']}", "trial": row["trial"], "output": str(bool(row["passed"]))} for row in rows)
    project.write("answers.jsonl", "\n".join(map(json.dumps, answers)))
    project.suite(system={"replay": "answers.jsonl"}, repeat=4, gate={"threshold": 0.4})
    for task in {row["task"] for row in rows}:
        project.case(f"t{task}", input=str(task), exact="True")

    done = project.run()

    found = [done.suite["metrics"][f"pass^{k}"] for k in (1, 2, 3, 4)]
    assert found == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=0.0005)
    assert sorted(case["score"] for case in done.cases.values()) == RATES["agent"]
    assert [project.casewatch("accept").code, project.run().code] == [0, 0]
