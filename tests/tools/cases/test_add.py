"""`add`, and `validate --examples`."""

import os
import pty
import select
import time

import pytest
from model_server import Raw


def cases_on_disk(project):
    return sorted(path.name for path in project.root.rglob("*.yaml") if path.name != "_suite.yaml")


def test_a_pasted_incident_is_red_in_one_command_and_green_after_the_fix(project):
    project.python_suite("def answer(text):\n    return 'Yes, guaranteed.'\n")
    mail = "Hello,\r\n\r\nOrder #12: a refund after 45 days?\r\n"
    options = [
        "--contains",
        "30 days",
        "--not-contains",
        "guaranteed",
        "--bad",
        "Yes, guaranteed.",
        "--tag",
        "critical",
    ]

    added = project.casewatch("add", "s/refunds/late", "--input", "-", *options, "--source", "INC-7", stdin=mail)

    assert added.code == 0, added.text
    assert "late.yaml\n  input: |-\n    Hello," in added.out
    assert "reproduces the incident" in added.out and 'lacks "30 days"' in added.out and "BLOCK" in added.out
    assert "input: |-\n  Hello,\n\n  Order #12: a refund after 45 days?\n" in project.read("evals/s/refunds/late.yaml")
    assert project.run().reasons[0] == "critical_failed"
    project.write("app.py", "def answer(text):\n    return 'Only within 30 days.'\n")
    assert project.run().code == 0


def test_a_case_that_passes_says_so_and_a_bad_answer_that_passes_is_a_fault(project):
    project.python_suite()

    added = project.casewatch(
        "add", "s/x", "--input-json", '{"a": 1}', "--contains", "a", "--bad", "a wrong one", "--draft", "--json"
    )

    assert (added.code, added.json["reproduced"], added.json["file"]) == (1, False, "evals/s/drafts/x.yaml")
    assert added.json["case"]["input"] == {"a": 1}
    assert [example["holds"] for example in added.json["examples"]] == [False]


def test_a_crash_is_no_reproduction_and_the_case_is_kept(project):
    project.python_suite("def answer(text):\n    raise KeyError(text)\n")

    added = project.casewatch("add", "s/x", "--input", "hi", "--exact", "no", "--json")

    assert (added.code, added.json["reproduced"], cases_on_disk(project)) == (3, None, ["x.yaml"])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["s/../x", "--exact", "a"], "inside the suite"),
        (["s//tmp/x", "--exact", "a"], "inside the suite"),
        (["/tmp/x", "--exact", "a"], "no suite"),
        (["../x", "--exact", "a"], "no suite"),
        (["s/_x", "--exact", "a"], "hidden"),
        (["s/.a/x", "--exact", "a"], "hidden"),
        (["s/old", "--exact", "a"], "never overwritten"),
        (["s/OLD", "--exact", "a"], "old.yaml"),
        (["s/old", "--exact", "a", "--draft"], 'the id "old" is also that of'),
        (["s/x"], "say what a right answer is"),
        (["s/x", "--contains", " "], "would check nothing"),
        (["s/x", "--rubric", "Is kind"], "needs a grader"),
        (["s/x", "--exact", "a", "--tag", "critcal"], 'is not "critical"'),
        ([], "on a terminal"),
    ],
)
def test_what_is_refused_leaves_nothing(project, arguments, said):
    project.python_suite()
    before = project.case("old", input="a", exact="a").read_text()

    added = project.casewatch("add", *arguments, "--input", "hi")

    assert added.code == 3 and said in added.err, added.text
    assert (cases_on_disk(project), project.read("evals/s/old.yaml")) == (["old.yaml"], before)


def test_on_a_terminal_it_asks_and_takes_a_paste_whole(project):
    project.python_suite()
    project.case("taken", input="a", exact="a")
    ours, theirs = pty.openpty()
    process = project.start("add", stdin=theirs, stdout=theirs, env={"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"})
    long = "x" * 5000
    script = [
        ("asked?", f"\x1b[200~Hello,\r\r{long}\x1b[201~"),
        ("wrong answer", "one\rtwo"),
        ("must contain", "30 days"),
        ("another", ""),
        ("must not contain", ""),
        ("Tags", "critcal"),
        ("would not block", "critical, refunds"),
        ("Ticket", ""),
        ("Name", "taken"),
        ("never overwritten", "late"),
        ("reproduces the incident", ""),
    ]
    try:
        for question, answer in script:
            seen, deadline = b"", time.monotonic() + 30
            while question.encode() not in seen or select.select([ours], [], [], 0.1)[0]:
                assert time.monotonic() < deadline, seen
                seen += os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b""
            os.write(ours, f"{answer}\r".encode())
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.communicate()
        os.close(ours)
        os.close(theirs)
    assert project.read("evals/s/late.yaml") == (
        f"input: |-\n  Hello,\n\n  {long}\ntags: [critical, refunds]\nassert:\n  - contains: 30 days\n"
        "examples:\n  bad:\n    - |-\n      one\n      two\n"
    )


def test_examples_prove_the_checks_without_calling_the_system(project, server):
    project.model_suite(server, assert_=[{"max_latency_ms": 1000}])
    project.case("kind", input="hi", rubric=["Says sorry"], examples={"good": ["So sorry"], "bad": ["Go away"]})
    project.case("bare", input="hi", exact="hi")

    sound = project.casewatch("validate", "--examples")

    assert (sound.code, sound.out) == (0, "s: 2 of 2 examples as expected; 1 case with none\n")
    assert [seen.is_grading for seen in server.seen] == [True, True]

    project.case("loose", input="hi", assert_=[{"contains": "a"}], examples={"good": ["b"], "bad": ["a"]})
    loose = project.casewatch("validate", "--examples")

    assert loose.code == 1
    assert 'loose.yaml:1: the good example "b" fails: contains: lacks "a"' in loose.out
    assert 'the bad example "a" passes' in loose.out
    assert len(server.seen) == 2


def test_a_bad_example_that_cannot_be_graded_proves_nothing(project, server):
    project.model_suite(server)
    project.case("kind", input="hi", rubric=["Says sorry"], examples={"bad": ["Go away"]})
    server.grade = lambda seen: Raw({"error": {"message": "no"}}, 400)

    done = project.casewatch("validate", "--examples", "--json")

    assert (done.code, done.json["valid"], done.json["examples"][0]["status"]) == (3, False, "error")


def test_a_suite_whose_checks_use_expected(project):
    project.python_suite(assert_=["mrr"])

    added = project.casewatch("add", "s/x", "--input", '["a", "b"]', "--expected", '["b"]', "--json")

    assert [(check["name"], check["score"]) for check in added.json["case"]["checks"]] == [("mrr", 0.5)]


def test_a_secret_in_an_incident_is_not_written_unless_a_check_names_it(project):
    key = "zq8Lm2Xv9Rt4Wp7Ks1Nd5Hb"
    project.python_suite()
    project.write(".env", f"ACME_TOKEN={key}")
    project.write("chat.txt", f"user: My key is {key}\nassistant: Noted {key}")

    project.casewatch("add", "s/chat", "--conversation", "chat.txt", "--not-contains", "Noted")
    project.casewatch("add", "s/one", "--input", f"Use {key}", "--bad", f"Noted {key}", "--not-contains", "Noted")
    for name in ("chat", "one"):
        assert project.read(f"evals/s/{name}.yaml").count("[redacted]") == 2

    meant = project.casewatch("add", "s/echo", "--input", key, "--not-contains", key)
    assert "the file holds it" in meant.out and "reproduces the incident" in meant.out
