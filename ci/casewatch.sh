#!/bin/sh
# `sh ci/casewatch.sh ARGS` is `casewatch ARGS`, with its exit code. It installs casewatch first if it has to.
set -eu
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
state=$root/.casewatch

# .casewatch/program names the casewatch to use, for as long as this folder, the source and the pins stay the same.
wanted=$(printf '%s\n' "$root" && cat "$root/ci/casewatch-source.txt" "$root/ci/casewatch-requirements.txt") || exit 3
program=$(cat "$state/program" 2>/dev/null) || true
if [ ! -x "$program" ] || [ "$wanted" != "$(cat "$state/installed" 2>/dev/null)" ]; then
  echo "Installing casewatch in .casewatch/venv (once)." >&2
  rm -rf "$state/installed" "$state/venv"
  mkdir -p "$state"
  echo '*' >"$state/.gitignore"
  (cd "$root" && sh ci/casewatch-install.sh .casewatch/venv ci/casewatch-requirements.txt) >&2 </dev/null || exit 3
  program=$state/venv/bin/casewatch
  [ -x "$program" ] || program=$state/venv/Scripts/casewatch.exe # Windows
  printf '%s\n' "$program" >"$state/program"
  printf '%s\n' "$wanted" >"$state/installed"
fi
exec "$program" "$@"
