"""Python imports this as it starts, since its folder is first on PYTHONPATH. It hands over to the one that it hides."""

import os
import sys


def _start():  # type: ignore[no-untyped-def]  # any Python may read this file, however old
    here = os.path.dirname(os.path.abspath(__file__))
    try:
        if sys.version_info >= (3, 9):  # noqa: UP036
            __import__("_casewatch_hooks").install()
    except Exception:
        pass  # the application must run, seen or not
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()  # type: ignore[no-untyped-call]
