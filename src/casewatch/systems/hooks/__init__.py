"""What turns an application's model requests to the gateway, with no change to it and nothing installed beside it.

`python/` and `fetch.cjs` run inside the application. Both read `model_paths.json`.
"""

import os
from collections.abc import Mapping
from pathlib import Path

_HERE = Path(__file__).parent


def add_hooks(env: Mapping[str, str], gateway: str) -> dict[str, str]:
    """The environment in which Python and Node, at any depth, send their model requests to `gateway`."""
    preload = str(_HERE / "fetch.cjs").replace("\\", "\\\\").replace('"', '\\"')
    return {
        **env,
        "CASEWATCH_GATEWAY": gateway,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE / "python"), env.get("PYTHONPATH")])),
        # Ours comes first, so that whatever else wraps `fetch` sees the application's own URL.
        "NODE_OPTIONS": f'--require "{preload}" {env.get("NODE_OPTIONS", "")}'.rstrip(),
    }
