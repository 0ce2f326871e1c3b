#!/bin/sh
# `sh ci/casewatch-install.sh FOLDER PINS` installs casewatch and the pinned libraries in a virtual environment.
set -eu
venv=$1 pins=$2 source=ci/casewatch-source.txt

fail() {
  echo "error: $1" >&2
  exit 3
}

# casewatch is in no package index, so its bare name would fetch a stranger's package.
case $(sed -e 's/#.*//' -e '/^[[:space:]]*$/d' "$source" | head -n 1) in
  */*) ;;
  *) fail "$source should name a git URL, a wheel or a folder to install casewatch from" ;;
esac

find_python() {
  for python in python3 python3.13 python3.12 python3.11 python; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
  done
  return 1
}

if command -v uv >/dev/null; then
  [ -x "$venv/bin/python" ] || uv venv --quiet --no-project --python '>=3.11' "$venv"
  set -- uv pip install --quiet --compile-bytecode --python "$venv/bin/python"
else
  if [ ! -x "$venv/bin/python" ]; then
    find_python || fail "casewatch needs Python 3.11 or newer, or uv, and neither is on PATH"
    "$python" -m venv "$venv"
  fi
  "$venv/bin/python" -I -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -I -m ensurepip >/dev/null
  set -- "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check
fi
"$@" -r "$pins" -r "$source" ||
  fail "casewatch could not be installed. If this machine cannot reach what $source names, put a git URL or a wheel there"

# Neither installer compiles a checkout that it links to.
"$venv/bin/python" -I -c 'import casewatch, compileall; compileall.compile_dir(casewatch.__path__[0], quiet=1)'
