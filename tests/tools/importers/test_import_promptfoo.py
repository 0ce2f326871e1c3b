"""`import` of promptfoo configs. tests/real_data holds the same verdicts to promptfoo itself."""

import json

import promptfoo_suite
import pytest

from casewatch.core.errors import UsageError
from casewatch.tools.importers.promptfoo import Gap
from casewatch.tools.importers.promptfoo.assertions import MAPPED, from_javascript
from casewatch.tools.importers.promptfoo.config import import_config
from casewatch.tools.importers.promptfoo.providers import system_for
from casewatch.tools.importers.promptfoo.templates import render

SOUND = {"type": "icontains", "value": "a"}


def imported(project, tests, **more):
    config = {"prompts": ["{{q}}"], "providers": ["openai:gpt-4.1"], "tests": tests} | more
    return import_config(project.write("config.yaml", config), project.root, "s", None, use_vars=False)


def test_every_mapped_assertion_gives_promptfoos_verdict_and_a_second_import_adds_nothing(project, server):
    project.write("promptfooconfig.yaml", promptfoo_suite.config(server))
    tests, verdicts = zip(*promptfoo_suite.cases(), strict=True)

    assert promptfoo_suite.our_verdicts(project, server) == list(verdicts)
    assert MAPPED.keys() <= {one["type"] for test in tests for one in test["assert"]}
    again = project.casewatch("import", "promptfooconfig.yaml", "--json").json
    assert (again["cases"], again["drafts"], again["known"]) == ([], [], len(tests))


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ({"assert": [SOUND, {"type": "javascript", "value": "output.length < 9"}]}, "output.length < 9"),
        ({"assert": [SOUND, SOUND | {"transform": "output.trim()"}]}, "`transform`"),
        ({"assert": [SOUND, {"type": "not-llm-rubric", "value": "Rude"}]}, "not-llm-rubric"),
        ({"assert": [SOUND, {"type": "llm-rubric", "value": "Kind", "threshold": 0.9}]}, "scored in its own way"),
        ({"assert": [SOUND, {"type": "contains", "value": "{{ absent }}"}]}, "would check nothing"),
        ({"assert": [SOUND, {"type": "regex", "value": "(?i)a"}]}, "JavaScript reads differently"),
        ({"assert": [{"type": "assert-set", "threshold": 0.5, "assert": [SOUND]}]}, "assert-set"),
        ({"assert": [SOUND], "threshold": 0.5}, "`threshold`"),
        ({"assert": [SOUND], "providerOutput": "a"}, "`providerOutput`"),
        ({"assert": [SOUND], "options": {"transform": "x"}}, "`options.transform`"),
        ({"assert": [SOUND], "asert": []}, "`asert`"),
        ({"assert": [SOUND], "vars": {"q": "{{ env.HOME }}"}}, '"env"'),
        ({"assert": [SOUND], "vars": {"q": "file://make.py"}}, "is code"),
        ({"assert": [SOUND], "vars": {"q": "file://../outside.txt"}}, "outside the project"),
        ({}, "asserts nothing"),
    ],
)
def test_what_is_not_carried_over_makes_a_draft_that_says_why(project, test, said):
    project.write("../outside.txt", "private")

    (one,) = imported(project, [{"vars": {"q": "a"}} | test]).cases

    assert one.case.draft and "unfinished" in one.case.fields["tags"]
    assert said in one.gaps[0] and said in one.case.fields["notes"]


def test_csv_lists_scenarios_and_a_chat_prompt(project):
    project.write("chat.json", [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{q}}"}])
    project.write(
        "t.csv", 'q,__expected1,__expected2,__metadata:area[]\n"a ""b""",Note: x,"contains-any: p,q","x,y z"\n'
    )
    tests = ["file://t.csv", {"vars": {"q": ["one", "two"]}, "assert": [SOUND]}]
    scenarios = [{"config": [{"vars": {"q": "three"}}], "tests": [{"assert": [SOUND]}]}]

    found = imported(project, tests, prompts=["file://chat.json"], scenarios=scenarios)

    fields = [one.case.fields for one in found.cases if not one.gaps]
    assert [one["input"][1]["content"] for one in fields] == ['a "b"', "one", "two", "three"]
    assert fields[0]["tags"] == ["x", "y-z"]
    assert fields[0]["assert"][::2] == [{"equals": "Note: x"}, {"contains_any": ["p", "q"], "case_sensitive": True}]


def test_an_http_provider_is_carried_without_its_key_and_the_others_are_listed(project, server):
    settings = {
        "method": "POST",
        "headers": {"X-Api-Key": "hunter2hunter2"},
        "transformResponse": "json.choices[0].message.content",
    }
    settings["body"] = {"messages": [{"content": "{{prompt}}"}]}
    providers = ["anthropic:claude", {"id": server.url, "config": settings}, "openai:gpt-4.1"]
    tests = [{"vars": {"q": "a"}, "assert": [{"type": "equals", "value": "a"}]}]
    project.write("config.yaml", {"prompts": ["{{q}}"], "providers": providers, "tests": tests})

    done = project.casewatch("import", "config.yaml")

    assert "anthropic:claude" in done.out and "openai:gpt-4.1" in done.out
    assert "hunter2" not in done.text + project.read("evals/promptfoo/_suite.yaml")
    assert project.run(env={"X_API_KEY": "from-the-env"}).code == 0
    assert server.seen[0].headers["x-api-key"] == "from-the-env"


def test_into_a_suite_of_ones_own_the_variables_can_be_the_input(project):
    project.python_suite("def answer(given):\n    return given['q']\n")
    project.write("config.yaml", {"providers": ["file://bot.py"], "tests": [{"vars": {"q": "a"}, "assert": [SOUND]}]})

    assert "name it with --suite" in project.casewatch("import", "config.yaml").err
    assert project.casewatch("import", "config.yaml", "--suite", "s", "--vars").code == project.run().code == 0


def test_a_server_named_in_the_configs_env_is_kept_and_its_key_is_not(project):
    env = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "OPENAI_API_KEY": "hunter2hunter2"}

    files = imported(project, [{"vars": {"q": "a"}, "assert": [SOUND]}], env=env).change.added

    assert b"base_url: http://127.0.0.1:9/v1" in files["evals/s/_suite.yaml"]
    assert b"hunter2" not in b"".join(files.values())


def test_lists_that_multiply_past_the_limit_are_refused(project):
    with pytest.raises(UsageError, match="more than the limit"):
        imported(project, [{"vars": {f"v{n}": list("abcdefghij") for n in range(9)}}])


def test_templates_render_as_nunjucks_does():
    variables = {"xs": [1.0, True, None], "empty": [], "raw": json.dumps({"items": "é"})}
    text = (
        "{{xs}} {{xs|dump}} {{xs.length}} {% if empty %}y{% endif %} {{(raw|load).items}} [{{xs.__class__}}{{absent}}]"
    )

    assert render(text, variables) == "1,true, [1,true,null] 3 y é []"
    assert render("{% for x in xs %}{{loop.index}}{% endfor %} {{ open", variables).endswith("{{ open")


@pytest.mark.parametrize(
    "text",
    [
        "{{ 'a' * 10**10 }}",
        "{{ range(9) }}",
        "{% include 'x' %}",
        "{{ xs | attr('__class__') }}",
        "{% for a in xs %}" * 4 + "{% endfor %}" * 4,
        "{{ 'a'" + " | dump" * 60 + " }}",
        "{{ xs | join(xs | join(xs | join(xs | join))) }}",
    ],
)
def test_a_template_can_neither_call_nor_grow_without_bound(text):
    with pytest.raises(Gap):
        render(text, {"xs": ["a"] * 1000})


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (r"a$|\$", r"a\Z|\$"),
        (r"[$\d{]\W", r"[$0-9{][^A-Za-z0-9_]"),
        (r"a{,2}b{1,}", r"a\{,2}b{1,}"),
        (r"[[:a:]]", r"[\[:a:]]"),
    ],
)
def test_regexes_keep_their_meaning(theirs, ours):
    assert from_javascript(theirs) == ours


def test_a_credential_with_a_camel_case_name_is_not_copied(project):
    settings = {"method": "POST", "body": {"text": "{{prompt}}", "accessToken": "swordfish-swordfish"}}
    providers = [{"id": "http://127.0.0.1:9/", "config": settings}]

    files = imported(project, [{"vars": {"q": "a"}, "assert": [SOUND]}], providers=providers).change.added

    assert b"accessToken: ${ACCESS_TOKEN}" in files["evals/s/_suite.yaml"]


def test_settings_take_the_names_that_responses_has_for_them():
    config = {"reasoning_effort": "low", "max_completion_tokens": 9, "max_output_tokens": 99, "seed": 1}
    config |= {"verbosity": "low", "response_format": {"type": "json_object"}}

    assert system_for({"id": "openai:responses:gpt-5", "config": config}, {})["openai"]["params"] == {
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_object"}, "verbosity": "low"},
    }
