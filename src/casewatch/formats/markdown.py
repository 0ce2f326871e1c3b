"""Text as it reads once its Markdown is rendered. A full parser would be too slow for every check."""

import html
import re

_FENCED = r"(?ms:^[ \t]*```.*?(?:^[ \t]*```|\Z))"
_SPAN = r"(?:[^\n]|\n(?!\n)){0,1000}?"  # within a paragraph; the bound keeps the search linear
_EMPHASIS = re.compile(
    rf"(?P<fenced>{_FENCED})"
    r"|(?<!`)`(?P<code>[^`\n]+)`(?!`)"
    rf"|(?<![*\\])(?<![0-9](?=\*\*[0-9]))\*\*(?P<bold>(?=\S){_SPAN}(?<=\S)\*?)(?<!\*\*\*)\*\*(?!\*)"
    rf"|(?<![*\\A-Za-z0-9])\*(?P<italic>(?=[^\s*]){_SPAN}(?<=\S))\*(?![*A-Za-z0-9])"
    rf"|(?<![\w\\])(?P<mark>_{{1,3}})(?P<underlined>(?=[^\s_]){_SPAN}(?<=[^\s_]))(?P=mark)(?!\w)"
)
_OTHER_MARKUP = re.compile(
    rf"(?P<fenced>{_FENCED})"
    r"|\[(?P<link>[^\[\]\n]+)\]\([^()\s]*\)"
    r"|\\(?P<escaped>[$*_#.!()\[\]-])"
    r"|(?m:^(?:#{1,6}|>) +)"
    r"|</?(?:b|i|u|em|strong|mark)>"
    r"|(?P<line_break><br ?/?>)"
    r"|(?P<entity>&#?\w{1,8};)"
)
_MAY_BE_MARKUP = re.compile(r"[*_`\[\\#>&]")


def _inside(found: re.Match[str]) -> str:
    text = found[found.lastgroup] if found.lastgroup else ""
    if found.lastgroup == "line_break":
        return "\n"
    if found.lastgroup == "entity":
        return html.unescape(text)
    return without_emphasis(text) if found.lastgroup in ("bold", "italic", "underlined") else text


def without_emphasis(text: str) -> str:
    """Without the marks of bold, italics and inline code. `2*3*4`, `snake_case` and fenced code stay."""
    return _EMPHASIS.sub(_inside, text) if "*" in text or "_" in text or "`" in text else text


def without_markup(text: str) -> str:
    """Also without the targets of links, the marks of headings and quotations, escapes and entities."""
    return _OTHER_MARKUP.sub(_inside, without_emphasis(text)) if _MAY_BE_MARKUP.search(text) else text
