"""The gateway: a server on loopback, through which an application's calls to models are cached, counted and shown.

`application` runs one trial behind it. `server` takes a request, `model_calls` answers it from the cache or from the
provider, and `trace` gathers a trial's steps. The hooks that turn requests this way are in `systems/hooks`.
"""
