"""`synthesize`."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from model_server import verdicts

from casewatch.core.errors import UsageError
from casewatch.core.model import Case, Gate
from casewatch.tools.evalgate.quality_profile import Profile, Target, propose_rules, read_profile

PROFILE = Path(__file__).with_name("quality_profile.json")


def test_a_profile_is_previewed_written_and_never_written_over_ones_own_work(project, server):
    project.model_suite(server)
    server.grade = lambda seen: verdicts(*["Sorry" in seen.graded] * len(seen.criteria))
    project.write("p.json", PROFILE.read_text())

    preview = project.casewatch("synthesize", "--profile", "p.json")

    assert not (project.root / "evals/s/drafts").exists()
    for said in ("Mood: calm\n  channel: chat", "threshold: 0.9", "metric: latency_p95", "empathy >= 0.8"):
        assert said in preview.out

    project.casewatch("synthesize", "--profile", "p.json", "--apply")

    late = project.read("evals/s/drafts/late.yaml")
    for said in ("mood:very-angry", "problem: Gives up", "Does not do this: Promise a refund", "bad:\n    - No idea."):
        assert said in late
    assert not server.seen
    assert project.casewatch("promote", "s/refund").code == 0
    assert sorted(seen.graded for seen in server.seen) == ["Sorry, no.", "Sure!"]

    project.write("evals/s/drafts/late.yaml", late + "# read by us\n")
    project.write("p.json", PROFILE.read_text().replace("Be brief", "Be kind"))
    again = project.casewatch("synthesize", "--profile", "p.json", "--apply", "--json")

    assert [draft["action"] for draft in again.json["drafts"]] == ["edited", "promoted", "update"]
    assert ["Be kind" in project.read(draft["file"]) for draft in again.json["drafts"]] == [False, False, True]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda profile: profile.update(examples=[]), 'no "examples"'),
        (lambda profile: profile.update(priorites=[]), 'did you mean "priorities"'),
        (lambda profile: profile.update(schemaVersion=2), "schemaVersion"),
        (lambda profile: profile["examples"][1].update(id="late"), "given twice"),
        (lambda profile: profile["examples"][1].update(id="../x"), r"examples\[1\].id"),
        (lambda profile: profile["examples"][1].update(dimensionValues={"Mood": "clam"}), 'did you mean "calm"'),
    ],
)
def test_a_faulty_profile_is_refused_with_its_line(tmp_path, change, said):
    change(profile := json.loads(PROFILE.read_text()))
    (tmp_path / "p.json").write_text(json.dumps(profile, indent=1))

    with pytest.raises(UsageError, match=rf"p\.json:\d+: .*{said}"):
        read_profile(tmp_path / "p.json")


def test_of_two_targets_on_one_tag_the_higher_is_proposed():
    targets = [Target("refunds", "gte", value) for value in (0.9, 0.5)]
    cases = (Case(id="a", file="", input="a", tags=("refunds",)),)
    suite = SimpleNamespace(cases=cases, gate=Gate())

    assert propose_rules(Profile(1, "p", "d", objective_targets=targets), suite).gate == {"tags": {"refunds": 0.9}}
