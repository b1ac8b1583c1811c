#!/usr/bin/env bash
# The action's two shell steps. What the user wrote arrives in variables, and stays text.
set -euo pipefail

environment="$RUNNER_TEMP/sourcekiln"
programs="$environment/bin"
export KILN_HOME="${KILN_HOME:-$RUNNER_TEMP/kiln}"
case "$RUNNER_OS-$RUNNER_ARCH" in
  Linux-X64) platform=linux-64 ;;
  Linux-ARM64) platform=linux-aarch64 ;;
  macOS-X64) platform=osx-64 ;;
  macOS-ARM64) platform=osx-arm64 ;;
  *) platform=win-64 programs="$environment/Scripts" ;;
esac

words=("--target=$TARGET")
while IFS= read -r word; do
  word=${word%$'\r'}
  [ -z "$word" ] || words+=("$word")
done <<<"$ARGUMENTS"

# Prints an expression over `results`, which holds kiln's JSON lines by task.
pick() {
  "$programs/python" -c "import json, sys; results = {r['task']: r for r in map(json.loads, sys.stdin)}; print($1)"
}

if [ "$1" = plan ]; then
  uv venv --quiet --allow-existing --python '>=3.11' "$environment"
  uv pip install --quiet --python "$environment" "$GITHUB_ACTION_PATH/../../.."
  if [[ "$ARGUMENTS" == *--platform* ]]; then
    [ "$platform" != linux-64 ] || words+=(--cross)
  else
    [ "$platform" = linux-64 ] || words+=("--platform=$platform")
  fi
  key=$("$programs/kiln" matrix "${words[@]}" --json | pick "results['matrix']['include'][0]['cache-key']")
  printf 'key=%s\nany-key=%s\ncache=%s\n' "$key" "${key%-*}" "$KILN_HOME/ccache" >>"$GITHUB_OUTPUT"
  printf 'KILN_HOME=%s\n' "$KILN_HOME" >>"$GITHUB_ENV"
  printf '%s\n' "$programs" >>"$GITHUB_PATH"
  exit
fi

# Ubuntu refuses the sandbox its user namespaces. A work root at /kiln gives the same bytes.
if [ "$RUNNER_OS" = Linux ] && ! unshare --user --map-root-user --mount --net true 2>/dev/null; then
  if [ -w /kiln ] || sudo -n install -d -o "$(id -u)" /kiln; then
    export KILN_WORK_ROOT=/kiln
    echo KILN_WORK_ROOT=/kiln >>"$GITHUB_ENV"
  fi
fi
results=$("$programs/kiln" install smoke package "${words[@]}" "--deadline=$DEADLINE" --json)
{
  echo "prefix=$(pick "results['install']['prefix']" <<<"$results")"
  echo "package=$(pick "results['package']['files'][0]" <<<"$results")"
} >>"$GITHUB_OUTPUT"
