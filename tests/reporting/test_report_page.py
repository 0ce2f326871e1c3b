"""The page, in Chromium. Any script error, refused style or request for another file fails a test."""

import itertools
import os
import re
import shutil
import tracemalloc

import pytest
from apps import write_app
from hypothesis import example, given, settings
from playwright.sync_api import expect, sync_playwright
from sample_runs import AWKWARD, case, run_of, run_saying, step, suite, texts, trial

from casewatch.core.errors import UsageError
from casewatch.core.files import write_whole
from casewatch.core.model import ToolCall
from casewatch.core.results import Before, CheckResult, Difference, Point, Reason, TagScore, Usage, failed_run
from casewatch.core.values import numeral
from casewatch.reporting import phrases
from casewatch.reporting.page import page as render

PHONE, DESK = {"width": 360, "height": 740}, {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium: put it on PATH, or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    """Opens a Run, or a written page, in the module's one tab."""
    folder, numbers = tmp_path_factory.mktemp("pages"), itertools.count()
    tab = browser.new_page(viewport=DESK)
    tab.set_default_timeout(15_000)
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def show(run, address="", size=DESK, scheme="light"):
        path = run
        if not isinstance(run, os.PathLike):
            write_whole(path := folder / f"{next(numbers)}.html", render(run))
        tab.set_viewport_size(size)
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri() + address)
        return tab

    show.faults = faults
    return show


@pytest.fixture(autouse=True)
def no_faults(show):
    show.faults.clear()
    yield
    assert not show.faults


def ids(tab):
    return tab.locator(".case .name b").all_text_contents()


def opened(tab, id):
    row = tab.locator(".case", has=tab.get_by_text(id, exact=True))
    row.locator(".name").click()
    row.locator(".detail").wait_for()
    return row.locator(".detail")


def panel(detail, title):
    return detail.locator(f".panel:has(h4:text-is('{title}')) pre")


def mixed():
    cases = [
        case("good", tags=("tone",), input="Where is my parcel?"),
        case("mended", change="fixed"),
        case("idea", "fail", draft=True),
        case("broken", "error"),
        case("newly", "fail", change="newly_failing", tags=("tone",)),
        case("vital", "fail", critical=True, flaky=True, trials=5, score=0.8),
    ]
    tags = {"tone": TagScore(0.5, 2, 1, (0.1, 0.9), minimum=0.9, previous=1.0)}
    trend = (Point("r1", "2026-12-01T09:00:00Z", 0.9, 0.8, "PASS", True),)
    return run_of(suite(cases, tags=tags, trend=trend, last_fresh=trend[0].started), notes=("A note.",))


@pytest.mark.slow
def test_an_outage_is_a_gap_in_the_trend(show):
    past = [(0.9, "PASS"), (0.7, "BLOCK"), (0.0, "ERROR")]
    trend = tuple(Point("r", "2026-12-01T09:00:00Z", score, 0.8, status, False) for score, status in past)
    tab = show(run_of(suite([case("a")], "PASS", trend=trend)))
    assert "90%, 70%, no score, 100%" in tab.locator(".trend > svg").get_attribute("aria-label")
    assert (tab.locator(".trend .gap").count(), tab.locator(".trend .path").count()) == (1, 1)


@pytest.mark.slow
def test_a_real_drift_is_explained_down_to_the_graders_words(project, server, show):
    project.model_suite(server, gate={"threshold": 0.9})
    project.case("policy", input="within 30 days", exact="within 30 days")
    project.case("tone", input="so sorry", rubric=["Says so", "Says sorry"], tags="critical", source="INC-7")
    project.case("steady", input="hello", exact="hello")
    project.run()
    project.casewatch("accept")
    server.answer = lambda seen: seen.text.replace("30", "60").replace("sorry", "what")
    assert project.run("--fresh").code == 1
    assert "**Critical failure** `s/tone`" in project.read("reports/latest/summary.md")
    assert project.read("reports/latest/junit.xml").count("<failure ") == 3

    tab = show(project.root / "reports/latest/report.html")

    expect(tab.locator(".verdict")).to_contain_text("1 critical case failed: tone")
    expect(tab.locator(".facts .lead")).to_contain_text("The system drifted")
    assert "100%, 33.3%" in tab.locator(".trend > svg").get_attribute("aria-label")
    assert ids(tab) == ["tone", "policy", "steady"]
    policy = opened(tab, "policy")
    assert panel(policy, "Expected").locator("del").all_inner_texts() == ["30"]
    assert panel(policy, "Actual").locator("ins").all_inner_texts() == ["60"]
    assert panel(policy, "Before (pass)").inner_text() == "within 30 days"
    tone = opened(tab, "tone")
    assert tone.locator(".checks .state").all_inner_texts() == ["met", "not met"]
    for words in ("The system drifted", "because 2", "INC-7"):
        assert words in tone.inner_text()
    assert "✓" not in tone.locator("..").inner_text()
    tone.get_by_text("The grader's prompt").click()
    assert "2. Says sorry" in tone.inner_text()
    assert tone.locator(".rerun code").inner_text() == "casewatch run s/tone"
    assert project.run("s/tone").statuses == {"tone": "fail"}


def test_the_verdict_and_score_need_no_script(browser, tmp_path):
    write_whole(tmp_path / "report.html", render(mixed()))
    with browser.new_context(java_script_enabled=False) as context:
        tab = context.new_page()
        tab.goto((tmp_path / "report.html").as_uri())
        text = tab.locator("main").inner_text()
    for words in ("BLOCK", "a rule failed", "40% (2 of 5", "threshold 80%", "A note.", "has gone quiet"):
        assert words in text


def test_the_page_may_fetch_nothing(show, server):
    tab = show(mixed())
    post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'}).then(() => 'sent', () => 'refused')"
    assert tab.evaluate(post, server.url) == "refused"
    assert not server.seen
    assert "Content Security Policy" in show.faults[0]
    tab.goto("about:blank")
    show.faults.clear()


def test_runs_without_a_plain_verdict(show):
    tab = show(failed_run(UsageError('unknown key "asert"')))
    assert tab.locator(".reasons li").all_inner_texts() == ['unknown key "asert"']
    assert not tab.locator("#cases").count()

    for code in ("gate_weakened", "contract"):
        held = (Reason(code, "s", "it is held", "REQUIRES_APPROVAL"),)
        tab = show(run_of(suite([case("a")], "REQUIRES_APPROVAL"), reasons=held))
        assert "--approved" in tab.locator(".verdict").inner_text()

    approved = (Reason("gate_weakened", "s", "approved: the threshold was lowered", "PASS"),)
    tab = show(run_of(suite([case("a")], "PASS"), reasons=approved))
    expect(tab.locator(".verdict.PASS")).to_contain_text("approved: the threshold was lowered")

    tab = show(run_of(suite([case("a")], "PASS"), scope="filtered", partial=True))
    expect(tab.locator(".notes")).to_contain_text("the gate was not judged")
    assert "threshold" not in tab.locator("main").inner_text()

    tab = show(run_of(suite([case("a", draft=True)], "PASS")))
    expect(tab.locator(".score")).to_contain_text("drafts only")


def test_order_search_filters_and_links(show):
    tab = show(mixed())
    assert ids(tab) == ["vital", "newly", "broken", "idea", "mended", "good"]
    tab.get_by_role("searchbox").fill("PARCEL where")
    assert ids(tab) == ["good"]
    tab.get_by_text("Show all cases").click()
    tab.get_by_role("button", name="Flaky").click()
    assert ids(tab) == ["vital"]
    tab.get_by_role("link", name="tone").click()
    expect(tab.locator(".case")).to_have_count(2)
    tab.get_by_role("button", name="Newly failing").click()
    tab.reload()
    assert ids(tab) == ["newly"]
    tab.get_by_role("searchbox").fill("nothing has this")
    expect(tab.locator("#cases")).to_contain_text("No case matches")


def test_suites_are_told_apart_and_a_link_opens_one_case(show):
    id = "a&b=c #é"
    run = run_of(suite([case(id)], "PASS", name="one"), suite([case(id, "fail")], name="two"), status="BLOCK")
    tab = show(run)
    assert tab.locator(".suite h2").all_text_contents() == ["two BLOCK", "one PASS"]
    tab.get_by_label("Suite", exact=True).select_option("one")
    address = opened(tab, f"one/{id}").get_by_text("Link to this case").get_attribute("href")
    tab = show(run, address)
    assert ids(tab) == [f"one/{id}"]
    expect(tab.locator(".detail")).to_be_visible()


def test_the_keyboard_reaches_a_case_and_shows_where_it_is(show):
    tab = show(mixed())
    for key in ("j", "j", "j", "k", "Enter"):
        tab.keyboard.press(key)
    expect(tab.locator(".case[open] .rerun code")).to_have_text("casewatch run s/newly")
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    tab.keyboard.type("/broken")
    assert ids(tab) == ["broken"]
    for _ in range(20):
        tab.keyboard.press("Tab")
        if tab.locator("summary:focus").count():
            break
    expect(tab.locator("summary:focus")).to_contain_text("system: timed out")


def test_structured_answers_differ_by_field_and_numbers_keep_their_spelling(show):
    expected = {"price": numeral("1.10"), "id": 12345678901234567890, "ok": True, "to": {"city": "Oslo"}}
    output = '```json\n{"price": 1.1, "id": 12345678901234567891, "ok": 1, "to": {}, "constructor": 2}\n```'
    extras = {"tool_calls": (ToolCall("look_up", {"id": 7}),), "context": ["a passage"], "reasoning": "a thought"}
    detail = opened(show(run_of(suite([case("a", "fail", expected=expected, output=output, **extras)]))), "a")
    assert [row.split("\t") for row in detail.locator(".fields tbody tr").all_inner_texts()] == [
        ["id", "12345678901234567890", "12345678901234567891"],
        ["ok", "true", "1"],
        ["to.city", '"Oslo"', "absent"],
        ["constructor", "absent", "2"],
    ]
    for words in ('"price": 1.10', 'look_up({"id":7})', "a passage", "a thought", output):
        assert words in detail.text_content()


def test_a_row_shows_a_difference_that_lies_deep_in_a_text_but_none_against_a_rubric(show):
    start = "many words " * 100
    rubric = (CheckResult("rubric", False, 0.0, "it is rude", "Is kind"),)
    cases = [case("a", "fail", expected=f"{start}yes", output=f"{start}no"), case("b", "fail", checks=rubric)]
    tab = show(run_of(suite(cases)))
    assert tab.locator("summary del, summary ins").all_inner_texts() == ["yes", "no"]
    assert tab.locator(".why").all_inner_texts() == phrases.why(cases[1])


def test_tags_checks_and_costs(show):
    system = Usage(name="command bot", fingerprint=None, calls=3, cost=None)
    grader = Usage(name="g", fingerprint="f", calls=1, cached=2, input_tokens=1200, output_tokens=30, cost=2, saved=4)
    tags = {"tone": TagScore(0.5, 2, 1, (0.1, 0.9), 0.9, 1.0), "hair": TagScore((0.1 + 0.7) / 2, 2, 0, (0, 1), 0.4)}
    figures = {"tags": tags, "metrics": {"mrr": 0.75}, "minimums": {"mrr": 0.8}, "calibration": "Not calibrated."}
    tab = show(run_of(suite([case("a")], system=system, grader=grader, **figures)))
    rows = [" ".join(row.split()) for row in tab.locator(".breakdown tbody tr").all_inner_texts()]
    assert rows == ["tone 50% 1/2 ▼ 50 pt under 90%", "hair 40% 0/2 new 40%", "mrr 0.75 under 0.8"]
    assert [party.locator("dd").all_inner_texts() for party in tab.locator(".party").all()] == [
        ["3", "0", "none", "unknown", "unknown", "$0.00"],
        ["1", "2", "none", "1,200 + 30", "$2.00", "$4.00"],
    ]
    expect(tab.locator(".facts")).to_contain_text("Not calibrated.")


@pytest.mark.slow
def test_a_broken_case_leads_with_its_trials_and_the_change_in_its_prompt(project, server, show):
    write_app(project, server)
    project.write("app.py", project.read("app.py").replace("    notes =", "    print('searching', topic)\n    notes ="))
    project.run()
    project.casewatch("accept")
    project.write("prompts/answer.txt", "Quote the note.\nBe vague.")
    broken = project.run().cases["c0"]

    tab = show(project.root / "reports/latest/report.html", "#case=s/c0")

    detail, trials = tab.locator(".detail"), broken["trials"]
    expect(detail.locator(".outcome")).to_contain_text(f"broke: failed {trials} of {trials}, passed ")
    expect(detail.locator(".change h4")).to_have_text("Step 2's prompt changed")
    assert detail.locator(".change del, .change ins").all_inner_texts() == ["polite", "vague"]
    expect(detail.locator(".change ins")).to_be_in_viewport()
    first, second = detail.locator(".step").all()
    assert "1. small" in first.inner_text() and "100 + 10 tokens" in first.inner_text()
    assert (first.inner_text().endswith("· cached"), second.inner_text().endswith("· not cached")) == (True, True)
    second.get_by_text("differs first").click()
    expect(second.locator("dt")).to_have_text(["system", "user", "response"])
    expect(second.locator("dd")).to_have_text(["Quote the note.\nBe vague.", "fact 0 | about t0", "Who knows."])
    assert detail.locator(".trials .said").all_inner_texts() == ["Who knows."] * trials
    detail.get_by_text("What the application printed").click()
    expect(detail).to_contain_text("searching t0")
    models = [title for title in tab.locator(".party h3").all_inner_texts() if title.startswith("Model")]
    assert sorted(title.split()[1].strip(",") for title in models) == ["large", "small"]
    assert "unknown" not in tab.locator(".party").first.inner_text()


def broke(id, difference, **fields):
    trials = (trial("fail", "wrong"),) * 8
    usual = {"change": "newly_failing", "before": Before("pass", "right", 5, 5), "trials": 8, "all_trials": trials}
    return case(id, "fail", difference=difference, passes=0, **usual | fields)


@pytest.mark.parametrize("size", [DESK, PHONE])
@pytest.mark.parametrize("gap", ["\n", " "])
def test_a_change_deep_in_a_long_prompt_is_in_view(show, size, gap):
    rules = gap.join(f"Rule {n} is to be followed." for n in range(2000))
    before, now = (f"{rules}{gap}Refund within {days} days.{gap}{rules}" for days in (30, 60))
    tab = show(run_of(suite([broke("a", Difference(1, "request", before, now))])), "#case=s/a", size)
    expect(tab.locator(".outcome")).to_have_text("broke: failed 8 of 8, passed 5 of 5 before")
    expect(tab.locator(".change del, .change ins")).to_have_text(["30", "60"])
    expect(tab.locator(".change ins")).to_be_in_viewport()
    assert "Rule 1980 " not in tab.locator(".change").inner_text()
    tab.locator(".unfold").first.click()
    assert "Rule 1980 " in tab.locator(".change").inner_text()


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        (Difference(2, "model", "large", "small"), "Step 2's model changed − large + small"),
        (Difference(1, "request", "a\nb\nc\nd", "b\nc\nd\ne"), "Step 1's prompt changed − a b c d + e"),
        (Difference(1, "request", None, "new"), "its old text is in neither the cache nor the history"),
        (Difference(1, "request", "same", "same"), "went to another server"),
        (Difference(1, "response", now="Who knows."), "the model now answers otherwise Who knows."),
        (Difference(3, "added", now="small"), "Step 3, a call to small, is new"),
        (Difference(3, "removed", "small"), "is no longer made"),
    ],
)
def test_each_kind_of_difference(show, difference, words):
    detail = opened(show(run_of(suite([broke("a", difference)]))), "a")
    assert words in " ".join(detail.locator(".change").inner_text().split())


def agent_steps(count, result="shipped"):
    messages, steps = [("system", "You run a desk."), ("user", "Where is it?")], []
    for n in range(count):
        fields = {"tool_calls": (ToolCall("look_up", {"id": n}),), "settings": {"tools": ["look_up"]}}
        steps.append(step(*messages, response="", input_tokens=1200, output_tokens=9, cost=0.0012, **fields))
        messages.append({"role": "assistant", "content": "", "tool_calls": [{"name": "look_up", "args": {"id": n}}]})
        messages.append({"role": "tool", "name": "look_up", "content": f"{n} {result}"})
    return tuple(steps)


def test_an_agents_step_lists_only_what_is_new_in_it(show):
    failed = step(("user", "Where is it?"), response="", error="HTTP 429")
    detail = opened(show(run_of(suite([broke("a", Difference(60, "added"), steps=(failed, *agent_steps(60)))]))), "a")
    expect(detail.locator(".step").first).to_contain_text("error: HTTP 429")
    detail.get_by_text("Show 49 more").click()
    last = detail.locator(".step").last
    last.get_by_text("differs first").click()
    expect(last.locator("dt")).to_have_text(["result of look_up", "response"])
    expect(last.locator("dd")).to_have_text(["58 shipped", 'calls look_up({"id": 59})'])
    for words in ("119 messages from step 60", "1,200 + 9 tokens · $0.0012", "settings as in step 60"):
        expect(last).to_contain_text(words)


def test_flaky_cases_look_mild_and_list_their_trials(show):
    trials = (trial("fail", "no"), trial("pass", "yes"), trial("error", None, error="timed out"))
    fields = {"before": Before("pass", "yes", 3, 5), "trials": 3, "passes": 1, "all_trials": trials}
    flaky = case("a", "fail", change="flaky", flaky=True, **fields)
    tab = show(run_of(suite([flaky], "PASS", metrics={"exact": 0.5, "pass^1": 0.42, "pass^2": 0.273})))
    expect(tab.locator(".group h3")).to_have_text("Flaky 1")
    expect(tab.locator(".case.mild .why")).to_contain_text("flaky: passes about 3 in 5, as before")
    rows = [" ".join(row.split()) for row in opened(tab, "a").locator(".trials li").all_inner_texts()]
    assert rows == ["1. fail no", "2. pass yes", "3. error no output timed out"]
    rows = [" ".join(row.split()) for row in tab.locator(".metrics tbody tr").all_inner_texts()]
    assert rows == ["exact 0.5", "one trial (pass^1) 42%", "all of 2 trials (pass^2) 27.3%"]


@pytest.mark.parametrize("kind", ["two steps", "agents"])
def test_steps_keep_to_a_budget_and_broken_cases_get_it_first(show, tmp_path, kind):
    text = "".join(f"Passage {n} of the help pages, as it was found.\n" for n in range(85))
    steps = agent_steps(60, text) if kind == "agents" else (step(("user", text)), step(("user", f"And {text}")))
    fields = {"steps": steps, "tool_calls": tuple(call for each in steps for call in each.tool_calls)}
    many = {"trials": 5, "all_trials": (trial("pass", "right", steps=steps),) * 5}
    cases = [case(f"c{n}", **fields, **many) for n in range(10_000)]
    cases.append(broke("last", Difference(1, "request", text, f"{text}Be vague."), **fields))
    write_whole(tmp_path / "report.html", render(run_of(suite(cases))))
    assert (tmp_path / "report.html").stat().st_size < (30_000_000 if kind == "agents" else 12_000_000)
    tab = show(tmp_path / "report.html")
    expect(opened(tab, "last").locator(".steps h4")).to_contain_text(f"Steps: {len(steps)}")
    tab.get_by_role("searchbox").fill("c9999")
    expect(opened(tab, "c9999")).to_contain_text("only in results.json")


def test_text_in_steps_trials_and_changes_stays_text(show):
    def read(text):
        said = step((text, text), model=text, server=text, response=text, settings={text: text}, served_as=f"{text}2")
        trials = (trial("fail", text, error=text),)
        fields = {"steps": (said, step(error=text)), "all_trials": trials, "log": text}
        tab = show(run_of(suite([broke("a", Difference(1, "request", "old", text), **fields)])))
        for row in opened(tab, "a").locator(".step").all():
            row.locator("b").click()
            row.locator(".exchange").wait_for()
        tags = tab.evaluate("[...document.querySelectorAll('*:not(del, ins)')].map((e) => e.tagName).join()")
        return tags, tab.evaluate("window.ran ?? null"), tab.locator(".reply pre").text_content()

    markup = "</pre></script><!--<img src=x onerror=ran=1><b>"
    assert read(markup) == (read("plain")[0], None, markup)


LOW_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e, own = getComputedStyle(e).backgroundColor) => (/^rgba/.test(own) ? behind(e.parentElement) : own);
  return [...document.body.querySelectorAll("*")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
    .filter((e) => Math.abs(Math.log(light(getComputedStyle(e).color) / light(behind(e)))) < Math.log(4.5))
    .map((e) => e.outerHTML);
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_all_text_has_contrast(show, scheme):
    long = case("x" * 200, "fail", input="y" * 3000, tags=("z" * 200,))
    run = run_of(*mixed().suites, suite([long], "REQUIRES_APPROVAL", name="n" * 100))
    tab = show(run, size=PHONE, scheme=scheme)
    tab.locator(".case .name").nth(2).click()
    tab.locator(".detail").wait_for()
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert tab.evaluate(LOW_CONTRAST) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_steps_fit_a_phone_and_have_contrast(show, scheme):
    steps = (step(("user", "y" * 3000), model="m" * 200), step(error="e" * 300), *agent_steps(2))
    broken = broke("a", Difference(1, "request", "x" * 900 + " old", "x" * 900 + " new"), steps=steps, log="z" * 300)
    tab = show(run_of(suite([broken])), size=PHONE, scheme=scheme)
    for row in opened(tab, "a").locator(".step").all():
        row.locator("b").click()
        row.locator(".exchange").wait_for()
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert tab.evaluate(LOW_CONTRAST) == []


def test_ten_thousand_cases_are_built_as_they_are_asked_for(show):
    tab = show(run_of(suite([case(f"c{n}", "pass" if n % 5 else "fail") for n in range(10_000)])))
    assert len(ids(tab)) == 15
    tab.get_by_text("Show 100 more of 1,990").click()
    assert len(ids(tab)) == 115
    expect(tab.locator("summary:focus b")).to_have_text("c50")
    tab.get_by_role("searchbox").fill("c9999")
    assert ids(tab) == ["c9999"]


def test_long_outputs_are_clipped_in_bounded_memory_and_the_page_says_where_the_whole_is(show, tmp_path):
    output = "word " * 10_000
    run = run_of(suite([case(f"c{n}", "fail", output=output) for n in range(5000)]))
    write_whole(tmp_path / "report.html", render(run))
    assert (tmp_path / "report.html").stat().st_size < 25_000_000  # a tenth of the outputs
    detail = opened(show(tmp_path / "report.html"), "c0")
    assert panel(detail, "Actual").text_content().endswith("… [30,000 more characters]")
    expect(detail).to_contain_text("The whole is in results.json")
    tracemalloc.start()
    write_whole(tmp_path / "report.html", render(run_of(suite(run.suites[0].cases[:500]))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


SPELT_OUT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
OPEN_AND_READ = """async () => {
  const row = document.querySelector(".case");
  await new Promise((done) => { row.addEventListener("toggle", done); row.open = true; });
  return {
    ran: window.ran ?? null,
    elements: [...document.querySelectorAll("*:not(del, ins)")].map((e) => e.tagName).join(),
    texts: [...row.querySelectorAll(".name b, .sides pre, .fold pre")].map((e) => e.textContent),
  };
}"""


@pytest.fixture(scope="module")
def plain_elements(show):
    return show(run_saying("plain")).evaluate(OPEN_AND_READ)["elements"]


@settings(max_examples=8)
@given(text=texts)
@example(text="".join(AWKWARD))
@example(text="<!--<script>")
@pytest.mark.slow
def test_any_text_stays_text(show, plain_elements, text):
    found = show(run_saying(f"a{text}z")).evaluate(OPEN_AND_READ)
    seen = SPELT_OUT.sub(lambda char: ascii(char[0])[1:-1].replace("\\r", "\\x0d"), f"a{text}z".replace("\r\n", "\n"))
    assert (found["ran"], found["elements"]) == (None, plain_elements)
    assert found["texts"] == [f"{seen}/{seen}", seen, seen, seen, f"old {seen}", seen, seen, seen, seen]
