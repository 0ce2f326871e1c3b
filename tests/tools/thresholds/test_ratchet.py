"""`ratchet`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from past_runs import remember, retold

from casewatch.core.errors import UsageError
from casewatch.core.model import Gate, Suite
from casewatch.history.trends import Listed
from casewatch.tools.thresholds.ratchet import propose
from casewatch.tools.thresholds.suite_edit import with_threshold

SUITE = "evals/s/_suite.yaml"


@pytest.fixture
def run(project):
    project.python_suite()
    project.write(SUITE, "system:  # ours\n  python: app.py:answer\n  watch: [app.py]\n")
    for number in range(5):
        project.case(f"c{number}", input="yes", exact="yes" if number else "no")
    return project.run().json


@pytest.mark.slow
def test_a_first_score_of_80_gives_78_and_turns_the_suite_green(project, run):
    before = project.read(SUITE)

    shown = project.casewatch("ratchet")

    assert "threshold none -> 0.78" in shown.out and "allows no more failures" in shown.out
    assert (run["status"], project.read(SUITE)) == ("BLOCK", before)
    assert project.casewatch("ratchet", "--apply").code == 0
    assert project.read(SUITE) == before + "gate:\n  threshold: 0.78\n"
    assert project.run().code == 0
    lower = project.casewatch("ratchet", "--apply", "--margin", "0.3", "--json").json
    assert (lower["applied"], lower["suites"][0]["threshold"]) == (False, 0.78)

    project.write("app.py", "def answer(text):\n    raise OSError\n")
    project.run()
    refused = project.casewatch("ratchet", "--apply")
    assert refused.code == 3 and "had 5 errors (c0, c1, c2, c3, c4)" in refused.err


@pytest.mark.slow
def test_accept_says_what_it_accepts_and_why_it_cannot(project, run):
    first = project.casewatch("accept").out
    assert (
        "Now accepted as failing: c0" in first
        and "Still blocked" in first
        and "Next: casewatch ratchet --apply" in first
    )
    project.casewatch("ratchet", "--apply")
    assert project.casewatch("accept").out.count("\n") == 2, "the present gate passes, and nothing is new"
    project.case("c0", input="yes", exact="yes")
    project.case("c1", input="yes", exact="no")
    assert "have changed since" in project.casewatch("accept").err
    project.run()

    said = project.casewatch("accept", "--json").json

    (one,) = said["accepted"]
    assert (said["schema"], one["failing"], one["fixed"], one["blocked_by"]) == (1, ["c1"], ["c0"], [])
    assert project.casewatch("report", "s", "--json").json["id"] == one["run"]
    project.python_suite(name="t")
    project.case("a", suite="t", input="a", exact="a")
    assert "t has no complete run yet" in project.casewatch("accept").err


def test_only_the_last_four_sound_runs_of_the_present_system_count(project, run):
    low, other = {"score": 0.2}, run["suites"][0]["system"] | {"fingerprint": "another"}
    remember(
        project,
        retold(run, 1, suite=low | {"errors": 1}),
        retold(run, 2, suite=low, scope="filtered"),
        retold(run, 3, suite=low, flags={"settings": {"repeat": 2}}),
        retold(run, 4, suite=low | {"system": other}),
        retold(run, 5, suite=low | {"grader": other}),
        *(retold(run, days, suite={"score": score}) for days, score in ((6, 1.0), (7, 0.6), (8, 1.0), (9, 0.4))),
    )

    (found,) = project.casewatch("ratchet", "--json").json["suites"]

    assert [one["score"] for one in found["runs"]] == [0.8, 1.0, 0.6, 1.0]
    assert (found["threshold"], found["more_failures"]) == (0.58, 1)


def listed(score, total=20, **facts):
    return replace(Listed("", "", "s", "PASS", score, 0, 0, total, 0, "full", True, False, None, "now"), **facts)


def proposal(*runs, margin=0.02, threshold=None):
    return propose(Suite(name="s", settings=None, gate=Gate(threshold=threshold), cases=()), runs, "now", margin)


def test_fresh_runs_come_first_unless_the_cases_have_changed_since():
    assert proposal(listed(0.7), listed(0.9, fresh=True)).threshold == 0.88
    assert proposal(listed(0.7), listed(0.9, fresh=True, digest="old")).threshold == 0.68
    assert proposal(listed(0.9, digest="old")) is None


def test_a_threshold_that_gates_nothing_is_never_set():
    assert (proposal(listed(0.0)).changed, proposal(listed(0.0)).threshold) == (False, None)


@given(st.integers(1, 10_000), st.floats(0, 1), st.sampled_from([0, 0.02, 0.005]))
def test_rounding_never_passes_the_score_and_the_failures_allowed_are_exact(total, share, margin):
    passed = round(total * share)
    found = proposal(listed(passed / total, total), margin=margin, threshold=0)

    assert max(passed / total - margin, 0) - 0.001 < found.threshold <= passed / total
    assert (passed - found.more_failures) / total >= found.threshold > (passed - found.more_failures - 1) / total


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("gate:\n  threshold: 0.5  # café\n", "gate:\n  threshold: 0.78  # café\n"),
        ("# é😀\ngate: {threshold: 50%, max_errors: 1}", "# é😀\ngate: {threshold: 78%, max_errors: 1}"),
        ("\ufeffgate:\r\n  threshold: '50%'\r\n", "\ufeffgate:\r\n  threshold: '78%'\r\n"),
        (
            "gate:  # ours\n    # why\n    flaky: fail\n",
            "gate:  # ours\n    threshold: 0.78\n    # why\n    flaky: fail\n",
        ),
        ("gate:\n  threshold:\n  flaky: fail\n", "gate:\n  threshold: 0.78\n  flaky: fail\n"),
        ("gate: # later\nrepeat: 2\n", "gate: # later\n  threshold: 0.78\nrepeat: 2\n"),
        ("gate: ~\n", "gate: {threshold: 0.78}\n"),
        ("gate: {}\n", "gate: {threshold: 0.78}\n"),
        ("gate: {tags: {threshold: 0.5}}\n", "gate: {threshold: 0.78, tags: {threshold: 0.5}}\n"),
        ("a:\r\n    b: 1\r\n# end\r\n", "a:\r\n    b: 1\r\n# end\r\ngate:\r\n    threshold: 0.78\r\n"),
        ("---\nrubric: |\n  Kind\n...\n", "---\nrubric: |\n  Kind\ngate:\n  threshold: 0.78\n...\n"),
        ("repeat: 2", "repeat: 2\ngate:\n  threshold: 0.78"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}, "gate": {"threshold": 0.78}}'),
    ],
)
def test_only_the_threshold_changes(before, after):
    assert with_threshold(before.encode(), "_suite.yaml", 0.78).decode() == after


@pytest.mark.parametrize(
    "text",
    [
        "gate:\n  threshold: ${BAR:-0.5}\n",
        "gate:\n  threshold: &bar 0.5\n  tags: {refunds: *bar}\n",
        "gate:\n  tags: {refunds: &bar 0.5}\n  threshold: *bar\n",
    ],
)
def test_a_threshold_that_is_not_its_own_is_left_to_the_user(text):
    with pytest.raises(UsageError, match=r"set it to 0\.78 by hand"):
        with_threshold(text.encode(), "_suite.yaml", 0.78)
