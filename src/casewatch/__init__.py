"""Evals in CI: one file a case, a gate that can be trusted, and a report that explains red."""

__version__ = "0.1.0"
__all__ = ["Result", "Run", "SuiteResult", "UsageError", "run", "run_async"]

# Every command imports this package, so the Python interface is loaded only when it is first used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from casewatch.api import run, run_async
    from casewatch.core.errors import UsageError
    from casewatch.core.results import Result, Run, SuiteResult
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'casewatch' has no attribute {name!r}")
        import importlib

        module = "api" if name.startswith("run") else "core.errors" if name == "UsageError" else "core.results"
        return getattr(importlib.import_module(f"casewatch.{module}"), name)
