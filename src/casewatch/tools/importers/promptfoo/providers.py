"""A promptfoo provider as a system, where the same request can be sent. No key is ever copied."""

import re

from casewatch.core.redaction import is_credential, remember
from casewatch.core.values import Json, as_text, leaves, map_leaves
from casewatch.formats.json_text import parse_json
from casewatch.tools.importers.promptfoo import Gap

_MODEL = re.compile(r"openai:(?:(chat|responses):)?((?:ft:|(?<=chat:)|(?<=responses:)).+|[^:]+)")
_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_REASONING = re.compile(r"(.*/)?(ft:)?(o[0-9]|gpt-[5-9])")
_PARAMS = (
    *("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty", "reasoning_effort"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
)
_OF_RESPONSES = ("reasoning", "verbosity", "instructions")
_PLUMBING = ("apiBaseUrl", "apiKey", "apiKeyEnvar", "apiKeyRequired", "headers", "omitDefaults", "maxRetries")


def parts(provider: Json) -> tuple[str, dict[str, Json]]:
    """Its id, and what stands beside the id."""
    if isinstance(provider, dict) and "id" not in provider and len(provider) == 1:
        ((name, rest),) = provider.items()
        return name, rest if isinstance(rest, dict) else {}
    return (as_text(provider.get("id")), provider) if isinstance(provider, dict) else (as_text(provider), {})


def label(provider: Json) -> str:
    """Its id, less what a URL may hold of credentials."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", parts(provider)[0])


def system_for(provider: Json, env: Json) -> dict[str, Json]:
    """`env` is the config's own, which may point OpenAI's models at another server. Raises Gap."""
    name, rest = parts(provider)
    config = map_leaves(rest.get("config") or {}, lambda x: _ENV.sub(r"${\1}", x) if isinstance(x, str) else x)
    if not isinstance(config, dict):
        raise Gap("its `config` is not a mapping")
    if name == "echo":
        return {"command": ["cat"], "stdin": "text"}
    if model := _MODEL.fullmatch(name):
        server = _server(rest.get("env")) or _server(env)
        return {"openai": _model(model[1] or "chat", model[2], {"apiBaseUrl": server} | config)}
    if re.match(r"https?(://|$)", name):
        return _http(as_text(config.get("url") or _ENV.sub(r"${\1}", name)), config)
    raise Gap("only OpenAI-compatible, HTTP and echo providers have a like system here")


def _server(env: Json) -> Json:
    env = env if isinstance(env, dict) else {}
    host = env.get("OPENAI_API_HOST")
    return f"https://{host}/v1" if host else env.get("OPENAI_API_BASE_URL") or env.get("OPENAI_BASE_URL")


def _only(config: dict[str, Json], known: tuple[str, ...]) -> None:
    if unknown := [key for key in config if key not in known]:
        raise Gap(f"it sets {', '.join(unknown)}")


def _model(api: str, name: str, config: dict[str, Json]) -> dict[str, Json]:
    plain_json = config.get("response_format") == {"type": "json_object"}
    carried = (*_PARAMS, *["response_format"] * plain_json, *_OF_RESPONSES * (api == "responses"))
    _only(config, (*carried, *_PLUMBING))
    params = {key: config[key] for key in carried if key in config}
    if api == "chat":
        params.pop("max_output_tokens", None)  # which this API lacks, and promptfoo does not send to it
    if _REASONING.match(name):  # promptfoo leaves out what these models refuse
        params.pop("max_tokens", None)
        if "gpt-6" not in name:
            params.pop("temperature", None)
    elif not config.get("omitDefaults"):
        params = {"temperature": 0} | params
    if api == "responses":
        params = _for_responses(params, bool(_REASONING.match(name)))
    if "{{" in as_text([name, params, config.get("apiBaseUrl")]):
        raise Gap("its settings are templates")
    named = re.fullmatch(r"\$\{(\w+)\}", as_text(config.get("apiKey", "")))
    settings = {
        "model": name,
        "api": api if api != "chat" else None,
        "base_url": _url(config.get("apiBaseUrl") or ""),
        "api_key_env": named[1] if named else config.get("apiKeyEnvar"),
        "headers": _without_keys(config.get("headers")),
        "params": params,
    }
    return {key: value for key, value in settings.items() if value}


def _for_responses(given: dict[str, Json], reasons: bool) -> dict[str, Json]:
    """As promptfoo sends them: some under other names, and none of those that only Chat Completions has."""
    params: dict[str, Json] = {
        key: given[key] for key in given if key in ("temperature", "top_p", "max_output_tokens", "instructions")
    }
    reasoning = {"effort": given["reasoning_effort"]} if given.get("reasoning_effort") else {}
    if not isinstance(more := given.get("reasoning") or {}, dict):
        raise Gap("its `reasoning` is not a mapping")
    if reasons and (reasoning := reasoning | more):
        params["reasoning"] = reasoning
        if reasoning.get("effort") not in (None, "none"):
            params.pop("top_p", None)
    text = {"format": given.get("response_format"), "verbosity": reasons and given.get("verbosity")}
    text = {key: value for key, value in text.items() if value}
    return params | ({"text": text} if text else {})


def _http(url: str, config: dict[str, Json]) -> dict[str, Json]:
    _only(config, ("url", "method", "headers", "body", "transformResponse", "responseParser", "maxRetries"))
    body = config.get("body")
    try:
        body = parse_json(body) if isinstance(body, str) else body
    except ValueError:
        body = None
    if as_text(config.get("method")).upper() != "POST" or not isinstance(body, dict):
        raise Gap("it is not a POST of JSON")
    if any(re.search(r"\{[{%]", _PROMPT.sub("", as_text(leaf))) for _, leaf in leaves(body)) or "{{" in url:
        raise Gap("its request is made of more than {{prompt}}")
    body = map_leaves(body, lambda leaf: _PROMPT.sub("{{input}}", leaf) if isinstance(leaf, str) else leaf)
    http = {"url": _url(url), "headers": _without_keys(config.get("headers")), "body": _without_keys(body)}
    system: dict[str, Json] = {"http": {key: value for key, value in http.items() if value}}
    if transform := config.get("transformResponse") or config.get("responseParser"):
        path = re.fullmatch(r"json\.([A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[[0-9]+\])*)", as_text(transform).strip())
        if not path:
            raise Gap("its transformResponse is more than a path")
        system["output"] = path[1]
    return system


def _url(url: Json) -> str:
    if re.search(r"://[^/]*@|[?&][^=]*(key|token|secret|sig|code)[^=]*=(?!\$\{)", as_text(url), re.IGNORECASE):
        raise Gap("its URL holds a credential")
    return as_text(url)


def _without_keys(value: Json, name: str = "") -> Json:
    """A credential that is written out becomes a variable, named after its field."""
    if isinstance(value, dict):
        return {key: _without_keys(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_keys(item, name) for item in value]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)  # accessToken
    if not isinstance(value, str) or not is_credential(name) or "${" in value:
        return value
    remember(value)
    return f"${{{re.sub(r'[^A-Za-z0-9]', '_', name).upper()}}}"
