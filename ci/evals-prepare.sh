# shellcheck shell=bash
# The CI jobs read this just before they run casewatch, in the same shell and from the project's root, with uv on PATH.
# Install here what the system under test needs, export variables for it, or start its server in the background.
