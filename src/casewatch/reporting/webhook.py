"""`--notify`: telling a Slack-style webhook of a red run."""

import html
import urllib.request
from http.client import HTTPException

from casewatch.core.results import Run
from casewatch.core.values import encode
from casewatch.reporting import phrases
from casewatch.reporting.console import inert


def notify(url: str, run: Run, project: str) -> str | None:
    """Gives the fault, if the message did not arrive. It never holds the URL, which is a secret."""
    lines = [f"casewatch: {run.status} in {project}", *(reason.message[:300] for reason in run.reasons[:10])]
    for suite in run.suites:
        lines.append(f"{suite.name}: {phrases.score_line(run, suite)}")
        lines += phrases.comparison_lines(run, suite)
    # Escaped brackets make no link or mention in Slack; the invisible space stops "@channel" in its imitators.
    text = html.escape(inert("\n".join(lines))[:3500], quote=False).replace("@", "@\u200b")
    try:
        request = urllib.request.Request(
            url, encode({"text": text, "mrkdwn": False}), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=10).close()
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "code", None) or getattr(error, "reason", type(error).__name__)
        return f"The webhook did not take the message: {cause}."
    return None
