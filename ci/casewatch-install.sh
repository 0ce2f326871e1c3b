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

# On Windows, a virtual environment has Scripts/ in place of bin/.
find_own_python() {
  for own in "$venv/bin/python" "$venv/Scripts/python.exe"; do
    [ ! -x "$own" ] || return 0
  done
  return 1
}

# The application's overrides and constraints are not for casewatch's libraries.
unset UV_OVERRIDE UV_CONSTRAINT UV_BUILD_CONSTRAINT UV_EXCLUDE UV_EXCLUDE_NEWER UV_REQUIRE_HASHES
unset PIP_CONSTRAINT PIP_REQUIRE_HASHES

if command -v uv >/dev/null; then
  # uv would obey the project's [tool.uv] and uv.toml. It gets only the user's or the machine's file, which may name a mirror.
  config=--no-config
  for file in /etc/uv/uv.toml "${APPDATA:-${XDG_CONFIG_HOME:-${HOME:-}/.config}}/uv/uv.toml" "${UV_CONFIG_FILE:-}"; do
    [ ! -f "$file" ] || config=--config-file=$file
  done
  find_own_python || uv venv "$config" --quiet --no-project --python '>=3.11' "$venv"
  find_own_python || fail "uv made no Python in $venv"
  set -- uv pip install "$config" --quiet --compile-bytecode --python "$own"
else
  if ! find_own_python; then
    find_python || fail "casewatch needs Python 3.11 or newer, or uv, and neither is on PATH"
    "$python" -m venv "$venv"
    find_own_python || fail "$python made no Python in $venv"
  fi
  "$own" -I -m pip --version >/dev/null 2>&1 || "$own" -I -m ensurepip >/dev/null
  set -- "$own" -I -m pip install --quiet --disable-pip-version-check
fi
"$@" -r "$pins" -r "$source" ||
  fail "casewatch could not be installed. If this machine cannot reach what $source names, put a git URL or a wheel there"

# Neither installer compiles a checkout that it links to.
"$own" -I -c 'import casewatch, compileall; compileall.compile_dir(casewatch.__path__[0], quiet=1)'
