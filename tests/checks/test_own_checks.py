"""The user's own checks, through the command line."""

import json

import pytest

SCORER = """
    import json, os, sys, time

    def score(case):
        said = case["output"]
        if said == "crash":
            raise KeyError("oops")
        if said == "exit":
            os._exit(0)
        if said == "hang":
            time.sleep(60)
        if said == "echo":
            return {"pass": True, "reason": json.dumps(case)}
        return said

    if __name__ == "__main__":
        given = json.load(sys.stdin)
        print(json.dumps(score(given)) if given["output"] == "echo" else score(given))
"""
SOUND = {
    "true": ("pass", 1),
    "false": ("fail", 0),
    "0.5": ("fail", 0.5),
    '{"score": 0.6, "pass": true}': ("pass", 0.6),
    '{"score": 1, "pass": false, "reason": "no"}': ("fail", 1),
}
NONSENSE = ["crash", "exit", "PASS", "{}", '{"pass": "false"}', '{"score": 7}', '{"score": NaN}', '{"passed": true}']


@pytest.mark.parametrize("check", [{"python": "scorer.py:score"}, {"command": ["python3", "-S", "scorer.py"]}])
@pytest.mark.slow
def test_a_check_that_crashes_hangs_or_prints_nonsense_is_an_error(project, check):
    project.write("scorer.py", SCORER)
    project.python_suite(concurrency=3)
    rows = [{"id": said, "input": said, "assert": [check]} for said in [*SOUND, *NONSENSE]]
    ((kind, value),) = check.items()
    rows += [
        {"id": "negated", "input": "crash", "assert": [{f"not_{kind}": value}]},
        {"id": "no-minimum", "input": "PASS", "assert": [check | {"min": 0}]},
        {"id": "half-will-do", "input": "0.5", "assert": [check | {"min": 0.5, "name": "half"}]},
        {"id": "echo", "input": "echo", "expected": {"a": 1}, "assert": [check]},
    ]
    project.write("evals/s/rows.jsonl", "\n".join(map(json.dumps, rows)))

    done = project.run()

    cases = done.cases
    assert {said: (cases[said]["status"], cases[said]["checks"][0]["score"]) for said in SOUND} == SOUND
    assert {name for name, status in done.statuses.items() if status == "error"} == {*NONSENSE, "negated", "no-minimum"}
    assert "KeyError" in cases["crash"]["error"]
    assert 'but gave "PASS"' in cases["PASS"]["error"]
    assert (cases["half-will-do"]["status"], done.suite["metrics"]["half"]) == ("pass", 0.5)
    seen = json.loads(cases["echo"]["checks"][0]["reason"])
    assert seen == {"id": "echo", "input": "echo", "expected": {"a": 1}, "output": "echo"}

    project.write("evals/s/rows.jsonl", json.dumps({"id": "hang", "input": "hang", "assert": [check]}))
    hung = project.run("--set", "timeout=0.5")

    assert hung.code == 3
    assert "timeout" in hung.cases["hang"]["error"]


def test_an_edited_check_counts_at_once_though_the_answer_is_cached(project):
    project.python_suite(assert_=[{"python": "scorer.py:score"}])
    project.case("a", input="hello")
    project.write("scorer.py", "def score(case):\n    return 1\n")
    assert project.run().code == 0

    project.write("scorer.py", "def score(case):\n    return 0\n")
    again = project.run()

    assert (again.code, again.json["calls"]["system"]) == (1, 0)
