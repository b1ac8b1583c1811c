#!/usr/bin/env bash
# Installs this checkout in an environment of its own, and puts `kiln` alone on the PATH.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../../.." && pwd)
environment="$RUNNER_TEMP/sourcekiln"
programs="$environment/bin"
[ "$RUNNER_OS" != Windows ] || programs="$environment/Scripts"
cd "$RUNNER_TEMP"

if [ ! -d "$programs" ]; then
  # The job's own Python may be too old.
  for python in python3 python /usr/bin/python3 "${RUNNER_TOOL_CACHE:-}"/Python/3.1*/*/{bin/,}python; do
    "$python" -Ic 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    python=
  done
  "${python:?sourcekiln needs Python 3.11 or newer}" -Im venv "$environment"
  said=$(PIP_CONSTRAINT=/dev/null "$programs/python" -Im pip install --no-user --no-compile "$checkout" 2>&1) ||
    { rm -rf "$environment"; echo "$said" >&2; exit 1; }
fi

mkdir -p "$RUNNER_TEMP/sourcekiln-path"
cp "$programs"/kiln* "$RUNNER_TEMP/sourcekiln-path"
echo "$RUNNER_TEMP/sourcekiln-path" >>"$GITHUB_PATH"
