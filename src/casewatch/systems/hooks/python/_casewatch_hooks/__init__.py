"""Patches HTTP libraries as they are imported. Standard library only, for Python 3.9 or newer.

Every Python that an application starts loads this file, so the rest is imported only when it is needed.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# For each library, our module and the function in it that patches it.
_PATCHES = {
    "ssl": ("tls", "patch_ssl"),
    "httpx": ("clients", "patch_httpx"),
    "httpx2": ("clients", "patch_httpx"),
    "aiohttp": ("clients", "patch_aiohttp"),
    "urllib3": ("clients", "patch_urllib3"),
    "threading": ("tickets", "patch_threading"),
    "concurrent.futures.thread": ("tickets", "patch_executor"),
}


def _patch(name: str, module: ModuleType) -> None:
    file, function = _PATCHES[name]
    try:
        if not vars(module).get("_casewatch_patched"):
            vars(module)["_casewatch_patched"] = True
            getattr(__import__(f"{__name__}.{file}", fromlist=[function]), function)(module)
    except Exception:
        return  # a version that we do not know goes unseen, and works


class _PatchAfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        finders: list[Any] = list(sys.meta_path)
        later = (finder for finder in finders[finders.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec)
        return spec


class _PatchingLoader:
    def __init__(self, spec: Any) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


def install() -> None:
    if not any(isinstance(finder, _PatchAfterImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PatchAfterImport())
        for name in _PATCHES.keys() & sys.modules.keys():
            _patch(name, sys.modules[name])
