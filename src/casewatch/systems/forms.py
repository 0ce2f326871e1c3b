"""The body of a request to a server: JSON, or a form where the content type says so."""

import secrets
from functools import partial
from urllib.parse import quote, urlencode

from casewatch.core.values import Json, as_text, encode
from casewatch.systems.placeholders import fill_json, fill_text

URL_ENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def read_media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def encode_body(template: Json, values: Json, content_type: str) -> tuple[bytes, str]:
    """The body, and the content type to send it with."""
    media_type = read_media_type(content_type)
    if media_type not in (URL_ENCODED, MULTIPART):
        return encode(fill_json(template, values)), content_type
    if isinstance(template, str):
        return fill_text(template, values, partial(quote, safe="")).encode(), content_type
    fields = [
        (name, "" if item is None else as_text(fill_json(item, values)))
        for name, value in template.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    if media_type == URL_ENCODED:
        return urlencode(fields).encode(), content_type
    boundary = secrets.token_hex(16)
    parts = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="{quote(name, safe="[] ")}"\r\n\r\n{text}\r\n'
        for name, text in fields
    )
    return f"{''.join(parts)}--{boundary}--\r\n".encode(), f"{MULTIPART}; boundary={boundary}"
