"""`prune`."""

import random

import pytest
from past_runs import remember, retold

from casewatch.core.model import Case, Check, Gate, Suite
from casewatch.history.trends import Streak
from casewatch.tools.cases.prune import propose

ASK = "Could I please have a refund for the blue kettle that I ordered"
STEADY = Streak("", 1.0, "2026-01-01", 200, 30, 30)


def half_a_year(project, changes=None):
    run = project.run().json
    remember(project, *(retold(run, days, (changes or {}).get(days)) for days in range(30, 240, 30)))


def files(project):
    return {path: path.read_bytes() for path in (project.root / "evals").rglob("*") if path.is_file()}


@pytest.mark.slow
def test_it_proposes_steady_twins_with_the_evidence_and_removes_them_on_apply(project):
    project.python_suite(gate={"threshold": 0.85})
    for name in ("a", "b", "lapsed", "errored", "edited", "flaky", "recovered", "drafts/new"):
        project.case(name, input=f"{ASK} {name[:2]}", assert_=[{"contains": "refund"}])
    project.case("failing", input="no", exact="yes")
    assert "Too little history: it has no run" in project.casewatch("prune", "--apply").out
    changes = {"lapsed": {"status": "fail"}, "errored": {"status": "error"}, "edited": {"hash": "old"}}
    half_a_year(project, {90: changes | {"flaky": {"flaky": True}}, 210: {"recovered": {"status": "fail"}}})
    before = files(project)

    shown = project.casewatch("prune").out

    assert "b (evals/s/b.yaml): 98.5% like a, which stays; passed all 8 runs since" in shown
    assert "from 87.5% to 83.3%, under its minimum of 85%" in shown
    assert "Too little history" in project.casewatch("prune", "--days", 300).out
    assert files(project) == before
    done = project.casewatch("prune", "--apply", "--json").json
    assert done["removed_files"] == ["evals/s/b.yaml", "evals/s/recovered.yaml"]
    assert {path.name for path in before.keys() - files(project).keys()} == {"b.yaml", "recovered.yaml"}


def test_rows_go_without_a_trace_and_files_that_others_need_stay(project):
    project.python_suite(assert_=[{"contains": "refund"}])
    rows = [f"\ufeffOur cases\r\nid;input\r\na;{ASK}\r\n", f'b;"{ASK}\r\n\r\n;"\r\n', ';\r\nc;"No refund\u2028; é"']
    lines = ['{"input":  "One refund"}\n', f'{{"input": "{ASK}!"}}\n', "\n"]
    project.write("evals/s/rows.csv", "".join(rows).encode())
    project.write("evals/s/rows.jsonl", "".join(lines).encode())
    project.write("evals/s/all.jsonl", f'{{"input": "{ASK}?"}}\n')
    for name in ("wanted", "linked"):
        project.case(name, input=f"{ASK}.")
    for name in ("own", "common"):
        project.write(f"evals/s/{name}.json", f'"{ASK} x"')
        project.case(f"uses-{name}", input={"file": f"{name}.json"})
    project.case("other", input={"file": "common.json"}, assert_=[{"contains": "blue"}])
    project.suite("t", system={"python": "app.py:answer"})
    project.case("reader", "t", input={"file": "../s/wanted.yaml"}, assert_=[{"contains": "blue"}])
    project.case("pinned", "t", input=ASK, assert_=[{"contains": "blue"}])
    (project.root / "evals/s/link.yaml").symlink_to("linked.yaml")
    half_a_year(project)

    done = project.casewatch("prune", "s", "--apply", "--json").json

    gone = {"all.jsonl", "uses-own.yaml", "uses-common.yaml", "own.json"}
    assert set(done["removed_files"]) == {f"evals/s/{name}" for name in gone}
    assert (project.root / "evals/s/rows.csv").read_bytes().decode() == "\ufeffOur cases\r\nid;input\r\n" + rows[2]
    assert project.read("evals/s/rows.jsonl") == lines[0] + lines[2]
    assert project.run().code == 0


def case(name, given=ASK, **fields):
    return Case(id=name, file=name, input=given, **fields)


def twins(*cases, streak=STEADY):
    suite = Suite(name="s", settings=None, gate=Gate(), cases=cases)
    return {one.id: one.twin for one in propose(suite, {c.id: streak for c in cases}, (), 180, 0.9).proposed}


def test_never_a_critical_case_nor_the_last_of_a_tag_or_of_its_twins():
    assert twins(case("a"), case("b"), case("c", source="INC-1")) == {"a": "c", "b": "c"}
    assert twins(case("a"), case("b", tags=("critical",)), case("c", tags=("critical",))) == {"a": "b"}
    assert twins(case("a"), case("b", tags=("tone",)), case("c", tags=("tone",))) == {"b": "a"}


def test_two_runs_half_a_year_apart_are_not_enough():
    assert not twins(case("a"), case("b"), streak=Streak("", 1.0, "2026-01-01", 200, 2, 2))


@pytest.mark.parametrize(
    "pair",
    [
        (case("a", checks=(Check("equals", "exact", "yes"),)), case("b", checks=(Check("equals", "exact", "no"),))),
        (case("a", rubric=("Is kind",)), case("b")),
        (case("a", {"text": ASK, "days": 30}), case("b", {"text": ASK, "days": 31})),
        (case("a", {"text": ASK * 9, "ask": "Who?"}), case("b", {"text": ASK * 9, "ask": "When?"})),
        (
            case("a", ASK * 50 + "Who placed the order, and how?"),
            case("b", ASK * 50 + "Sum it all up in Finnish: 12345."),
        ),
        (case("a", f"data:image/png;base64,{'A' * 99}B"), case("b", f"data:image/png;base64,{'A' * 99}C")),
    ],
)
def test_cases_that_only_look_alike_are_no_twins(pair):
    assert not twins(*pair)


def test_twins_are_found_among_many():
    draw = random.Random(1)
    texts = [" ".join(f"w{draw.randrange(10**4)}" for _ in range(10)) for _ in range(1000)]
    copies = [case(f"copy{n}", texts[n].upper() + " pls") for n in range(0, 1000, 10)]

    found = twins(*(case(f"c{n}", text) for n, text in enumerate(texts)), *copies)

    assert found == {f"copy{n}": f"c{n}" for n in range(0, 1000, 10)}
