import re

from hypothesis import given, settings
from markdown_it import MarkdownIt
from sample_runs import AWKWARD, case, run_of, run_saying, suite, texts

from casewatch.core.errors import UsageError
from casewatch.core.results import Comparison, Reason, TagScore, Usage, failed_run
from casewatch.reporting.console import inert
from casewatch.reporting.markdown import summary

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What a forge would turn into a mention, a link, an emoji or a formula.
LIVE = re.compile(r"[@#$\[<]|://|www\.|GH-\d|\b[0-9a-f]{7,}\b|:\w+:")


def tokens(text):
    return [part for token in MARKDOWN.parse(text) for part in (token, *(token.children or ()))]


def shape(text):
    """The document's elements, without its words."""
    kinds = ("text", "code_inline")
    return [(t.type, t.content if t.type == "html_block" else "") for t in tokens(text) if t.type not in kinds]


def check_is_only_text(text):
    document = summary(run_saying(f"{text} z"))
    assert shape(document) == shape(summary(run_saying("plain")))
    assert not [token.content for token in tokens(document) if token.type == "text" and LIVE.search(token.content)]
    assert not re.search(r"(?m)^\s*::|##\[|[\x00-\x08\x0b-\x1f]|`{80}", document)
    if text.isprintable() and "`" * 33 not in text:
        (fence,) = (token for token in tokens(document) if token.type == "fence")
        assert inert(f"actual    {text} z\n") in fence.content
        assert inert(f"{text} z") in [token.content for token in tokens(document) if token.type == "code_inline"]


def test_each_awkward_text_stays_text():
    for text in AWKWARD:
        check_is_only_text(text)


@settings(max_examples=100)
@given(texts)
def test_any_text_stays_text(text):
    check_is_only_text(text)


def test_a_red_run_opens_with_why_and_folds_what_did_not_cause_it():
    cases = [case("idea", "fail", draft=True), case("plain", "fail"), case("vital", "fail", critical=True)]
    reasons = (Reason("critical_failed", "s", "1 critical case failed: refunds/late", "BLOCK"),)
    shown, _, folded = summary(run_of(suite(cases), reasons=reasons)).partition("<details>")
    assert shown.startswith("## ❌ BLOCK: The gate is not met\n\n- ❌ 1 critical case failed: `refunds/late`\n")
    assert re.findall(r"\*\*(.*)\*\* `(.*)`", shown) == [("Critical failure", "s/vital"), ("Failure", "s/plain")]
    assert "**Draft** `s/idea`" in folded


def test_a_green_run_counts_the_failures_that_it_allows_and_folds_them():
    shown, _, folded = summary(run_of(suite([case("a"), case("b", "fail")], "PASS"))).partition("<details>")
    assert "PASS: The gate is met; it allows the 1 case that did not pass" in shown
    assert ("s/b" in shown, "s/b" in folded) == (False, True)


def test_hyphenated_words_and_dates_are_prose():
    note = "true-positive on 2027-01-02, re-deadbeef"
    assert "true-positive on 2027-01-02, `re-deadbeef`" in summary(run_of(suite([case("a")], "PASS"), notes=(note,)))


def test_errors_are_not_compared_and_a_shared_reply_has_no_age():
    changes = dict.fromkeys(("newly_failing", "fixed", "new", "removed", "edited"), ())
    comparison = Comparison(baseline="the baseline", binding=True, score=0.85, p_value=1, **changes)
    system = Usage(name="python", fingerprint=None, calls=1, cached=2, oldest=2e9)
    said = summary(run_of(suite([case("a", "error")], "ERROR", comparison=comparison, system=system)))
    assert "(85%): 1 case with an error not compared" in said and "1 call, 2 reused within this run\n" in said


def test_a_run_that_never_started_says_why():
    assert summary(failed_run(UsageError("no case was selected"))).endswith("no case was selected\n")


def test_a_huge_run_fits_a_comment_with_nothing_left_open():
    long = "\x1b` " * 20_000
    tags = {f"{n}{long}": TagScore(0.0, 1, 0, (0.0, 0.8)) for n in range(40)}
    cases = [case(f"c{n}", "fail", input=long, expected=long, output=long) for n in range(100)]
    document = summary(run_of(*(suite(cases, name=f"s{n}", tags=tags) for n in range(20))))
    assert 30_000 < len(document) < 60_000
    assert document.count("<details>") == document.count("</details>")
    assert tokens(document)[-3].content == "report.html"  # the closing line is not swallowed by a fence
    assert "**Failure** `s0/c0`" in document
