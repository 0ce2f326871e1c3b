"""What a run costs, and the ways to spend less."""

import pytest
from model_server import Raw, completion

PRICE = {"input": 50, "output": 500}  # the loopback model's 100 + 10 tokens then cost a cent


def priced(project, server, count, price=PRICE, **settings):
    model = {"openai": {"model": "m", "base_url": server.url}, "price": price}
    project.suite(system=model, grader=model, **settings)
    for n in range(count):
        project.case(f"c{n:02}", input=f"q{n}", exact=f"q{n}")


def test_spent_and_saved_for_system_and_grader_apart(project, server):
    priced(project, server, 2)
    project.case("graded", input="q", rubric="Says q")

    cold, warm = project.run().suite, project.run().suite

    assert (cold["system"]["cost"], cold["grader"]["cost"], cold["system"]["input_tokens"]) == (0.03, 0.01, 300)
    assert (warm["system"]["cost"], warm["system"]["saved"], warm["grader"]["saved"]) == (0, 0.03, 0.01)
    assert warm["metrics"]["cost"] == pytest.approx(0.03)


def test_a_known_model_has_its_list_price_and_an_unknown_one_is_never_free(project, server):
    priced(project, server, 2, price=None)
    assert project.run().suite["system"]["cost"] is None
    assert "cost unknown" in project.casewatch("run", "--fresh").out
    refused = project.run("--fresh", "--max-cost", "5")
    assert (refused.code, "set its `price`" in refused.json["reasons"][0]["message"]) == (3, True)

    server.served_as = "gpt-4o-mini"
    assert project.run("--fresh").suite["system"]["cost"] == pytest.approx(2 * (100 * 0.15 + 10 * 0.6) / 1e6)


def test_a_budget_is_kept_and_what_it_left_is_an_error(project, server):
    priced(project, server, 20, gate={"threshold": 0.1, "max_errors": 20})

    done = project.run("--max-cost", "0.055")

    assert (done.code, len(server.seen), done.suite["errors"], done.json["partial"]) == (3, 5, 15, True)
    assert project.run("--max-cost", "0.15").code == 0


@pytest.mark.parametrize(("finish", "flags"), [("length", []), ("stop", ["--set", "system.output=absent"])])
def test_replies_that_are_paid_for_and_of_no_use_spend_the_budget(project, server, finish, flags):
    priced(project, server, 20)
    server.answer = lambda seen: Raw(completion("and so", finish=finish))

    done = project.run("--max-cost", "0.055", *flags)

    assert (done.code, len(server.seen), done.suite["system"]["cost"]) == (3, 5, 0.05)


def test_a_dry_run_says_what_would_be_called_and_why(project, server):
    priced(project, server, 2)
    project.run()
    project.case("new", input="other", rubric="Says other")

    found = project.run("--dry-run").json
    swapped = project.run("--dry-run", "--set", "system.openai.model=n").json

    assert found["calls"] == {"system": 1, "grader": 1, "model": 0, "cached": 2}
    assert found["would_call"][0] == {
        "suite": "s",
        "id": "new",
        "trial": 0,
        "role": "system",
        "why": "this request is new",
    }
    assert swapped["would_call"][0]["why"] == "the settings changed"
    assert len(server.seen) == 2


def test_fail_fast_starts_with_likely_failures_and_stops_once_block_is_certain(project, server):
    priced(project, server, 10, gate={"threshold": 0.8}, concurrency=1)
    project.case("x-critical", input="critical", exact="critical", tags="critical")
    for name in ("y1", "y2", "y3"):
        project.case(name, input=name, exact="other")
    project.run()
    server.seen.clear()

    done = project.run("--fail-fast", "--fresh")

    assert [seen.text for seen in server.seen] == ["critical", "y1", "y2", "y3"]
    assert (done.code, done.json["partial"]) == (1, True)
    assert project.run("--fail-fast", "--set", "gate.threshold=0.7").json["partial"] is False
