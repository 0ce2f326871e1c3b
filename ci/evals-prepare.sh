# shellcheck shell=bash
# The CI jobs read this just before they run casewatch, in the same shell and from the project's root, with uv on PATH.
# Install here what the system under test needs, export variables for it, or start its server in the background.
# For example, to start a server and wait up to a minute for it:
#   ./serve --port 8080 >"${TMPDIR:-/tmp}/server.log" 2>&1 &
#   curl --fail --silent --show-error --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8080/health
