"""Whether the application keeps what a case said, as a chatbot does that has its history in a module.

The next case could pass on that, so such a worker serves no other.
"""

from __future__ import annotations

import gc
import json
import re
import sys
import time
import types
from collections import Counter, deque

from .loading import is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Set
    from typing import Any

_MOST_OBJECTS = 20_000  # nearest to the modules' own names
_FREE_SECONDS, _SHARE = 0.01, 0.03  # what looking may take: at first, and then of the application's own time
_LOADED = 20  # so many new texts at once are data that was loaded, and may share words with the input by chance
_MESSAGE_BYTES = range(16, 100_000)  # fewer are a protocol's words, and more are data
_SESSION = re.compile(r"(?=([0-9a-f]{32}))")


class Leftovers:
    def __init__(self) -> None:
        self._modules: list[types.ModuleType] = []
        self._module_count = 0
        self._seconds_left = _FREE_SECONDS
        self.sessions: set[str] = set()  # what is kept under one of these keys reaches no other trial
        self._before = self._find_texts()
        self._has_looked = False

    def accept(self) -> None:
        """What a setup or a teardown has left is meant to be there."""
        if self._seconds_left > 0:
            began, self._before = time.perf_counter(), self._find_texts()
            self._seconds_left -= time.perf_counter() - began

    def find(self, request: bytes, seconds: float) -> str | None:
        """After a call that took so long: the variable that now holds some of its input."""
        self._seconds_left += seconds * _SHARE
        if self._seconds_left <= 0 and self._has_looked:
            return None
        self._has_looked = True
        began, now = time.perf_counter(), self._find_texts()
        new, self._before = now - self._before, now
        self._seconds_left -= time.perf_counter() - began
        said = [text.casefold() for text in _walk(json.loads(request)[-1:], {}) if text.strip()] if new else []
        for place, kept in ((place, kept.casefold()) for place, kept in new):
            if any(text in kept or (len(new) < _LOADED and len(kept) > 1 and kept in text) for text in said):
                return place
        return None

    def _find_texts(self) -> Counter[tuple[str, str]]:
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            modules = [module for module in list(sys.modules.values()) if type(module) is types.ModuleType]
            self._modules = [module for module in modules if is_own(vars(module).get("__file__") or "")]
        own = {module.__name__ for module in self._modules}
        seen: dict[int, Any] = {}
        return Counter(
            (name, text)
            for module in self._modules
            for name, value in list(vars(module).items())
            if not name.startswith("__")
            for text in _walk([value], seen, own, self.sessions)
        )


def _walk(
    roots: list[Any], seen: dict[int, Any], own: Set[str] = frozenset(), sessions: Set[str] = frozenset()
) -> list[str]:
    """The texts that can be reached, without running any of the application's code. Keys are only looked up by."""
    texts, waiting = [], deque(roots)
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            break
        value = waiting.popleft()
        kind = type(value)
        if kind is str:
            texts.append(value)
        elif kind is bytes:  # as LangGraph's checkpointer keeps its messages
            texts.extend([value.decode(errors="replace")] if len(value) in _MESSAGE_BYTES else [])
        elif kind not in (int, float) and id(value) not in seen:
            seen[id(value)] = value
            waiting.extend(_find_parts(value, kind, own, sessions)[-_MOST_OBJECTS:])
    return texts


def _find_parts(value: Any, kind: type, own: Set[str], sessions: Set[str]) -> list[Any]:
    if issubclass(kind, dict):
        if not sessions:
            return list(dict.values(value))
        return [item for key, item in list(dict.items(value)) if not _names_a_session(key, sessions)]
    if kind is types.FunctionType:
        return [value.__defaults__, value.__closure__, value.__dict__] if value.__module__ in own else []
    if issubclass(kind, type):
        return list(vars(value).values()) if vars(value).get("__module__") in own else []
    if kind.__name__ == "_lru_cache_wrapper":  # such as `@cache def get_bot()`; its keys are texts and tuples
        held = (one for part in gc.get_referents(value) for one in (part.values() if type(part) is dict else [part]))
        return [one for one in held if type(one) not in (str, tuple)]
    if issubclass(kind, types.ModuleType) or kind.__module__ in ("functools", "logging", "os", "re"):
        return []  # a library's own state
    return gc.get_referents(value)


def _names_a_session(key: Any, sessions: Set[str]) -> bool:
    """The id itself, or a key made from it, such as f"chat:{session}" or (user, session)."""
    parts = key if type(key) is tuple else (key,)
    return any(type(part) is str and not sessions.isdisjoint(_SESSION.findall(part)) for part in parts)
