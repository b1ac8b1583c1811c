#!/usr/bin/env bash
# The action's steps before and after the cache is restored. What the user wrote arrives in variables, and stays text.
set -euo pipefail

programs="$RUNNER_TEMP/sourcekiln/bin"
[ "$RUNNER_OS" != Windows ] || programs="$RUNNER_TEMP/sourcekiln/Scripts"
export KILN_HOME="${KILN_HOME:-$RUNNER_TEMP/kiln}"
finished="$RUNNER_TEMP/kiln-finished"

words=("--target=${TARGET:?name a target}") for_wheel=("--target=$TARGET") for_build=("--target=$TARGET") previous=
while read -r word; do
  word=${word%$'\r'}
  [ -z "$word" ] || [ "$word" = --wheel ] || words+=("$word")
  case "$word" in
    "" | --wheel | --smoke-only | --junit | --junit=*) ;;
    --output | --output=*) for_wheel+=("$word") ;;
    *)
      [ "$previous" = --junit ] || for_wheel+=("$word")
      [ "$previous" = --junit ] || [ "$previous" = --output ] || for_build+=("$word")
      ;;
  esac
  previous=$word
done <<<"$ARGUMENTS"

if [ "$1" = prepare ]; then
  asked="${PWD#"$GITHUB_WORKSPACE"} ${for_build[*]//"$GITHUB_WORKSPACE"/}"
  name=$("$programs/python" -Ic 'import hashlib, sys; print(hashlib.sha256(ascii(sys.argv).encode()).hexdigest()[:16])' "$asked")
  any="kiln-${TARGET//[^A-Za-z0-9+_-]/_}-$RUNNER_OS-$RUNNER_ARCH"
  printf 'key=%s\nany-key=%s\ncache<<END\n%s\n%s\nEND\n' "$any-$name" "$any" "$KILN_HOME/ccache" "$finished" >>"$GITHUB_OUTPUT"
  printf 'KILN_HOME=%s\n' "$KILN_HOME" >>"$GITHUB_ENV"
  exit
fi

# Ubuntu refuses the sandbox its user namespaces. A work root at /kiln gives the same bytes.
if [ "$RUNNER_OS" = Linux ] && ! unshare --user --map-root-user --mount --net true 2>/dev/null; then
  if [ -w /kiln ] || sudo -n install -d -o "$(id -u)" /kiln; then
    export KILN_WORK_ROOT=/kiln
    echo KILN_WORK_ROOT=/kiln >>"$GITHUB_ENV"
  fi
fi
mkdir -p "$finished"
if [ -z "${KILN_BINARY_CACHE:-}" ] && ! grep -qs binary-cache kiln.toml pyproject.toml; then
  export KILN_BINARY_CACHE="$finished"
fi
[ -z "${SHARD:-}" ] || exec "$programs/kiln" build "--shard=$SHARD" "${for_build[@]}" "--deadline=$DEADLINE"
started="$RUNNER_TEMP/kiln-started"
[ -e "$started" ] || touch "$started"
results=$("$programs/kiln" install smoke package "${words[@]}" "--deadline=$DEADLINE" --json)

# Prints an expression over `results`, which holds kiln's JSON lines by task.
pick() {
  "$programs/python" -Ic "import json, sys; results = {r['task']: r for r in map(json.loads, sys.stdin)}; print($1)" <<<"$results"
}
compiled=$(pick "json.dumps(any(step.split()[0] == 'build' for step in results['install']['ran']))")
{
  echo "compiled=$compiled"
  echo "prefix=$(pick "results['install']['prefix']")"
  echo "package=$(pick "results['package']['files'][0]")"
} >>"$GITHUB_OUTPUT"
if [ "$(pick "results['package']['has_wheel']")" = True ]; then
  results=$("$programs/kiln" package --wheel "${for_wheel[@]}" --json)
  echo "wheel=$(pick "results['package']['files'][0]")" >>"$GITHUB_OUTPUT"
fi
# A repository has 10 GB of cache for all its jobs, so what this build has not used is dropped.
if [ "$compiled" = true ] && [ "$KILN_HOME" = "$RUNNER_TEMP/kiln" ] && [ -d "$KILN_HOME/ccache" ]; then
  find "$KILN_HOME/ccache" -type f ! -newer "$started" -delete
fi
if [ "$compiled" = true ]; then
  find "$finished" -type f -mtime +30 -delete
fi
