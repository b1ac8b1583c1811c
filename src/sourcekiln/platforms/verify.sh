#!/bin/sh
# Runs this package's smoke programs, on a machine that has neither Python nor a compiler.
# Usage: sh verify.sh [--require-device]
case "$*" in
  "") required= ;;
  --require-device) required=yes ;;
  *) echo "usage: sh verify.sh [--require-device]" >&2; exit 2 ;;
esac
prefix=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd) && scratch=$(mktemp -d) && cd "$scratch" || exit 1
trap 'rm -rf "$scratch"' EXIT
status=0
[ ! -f "$prefix/relocate.sh" ] || sh "$prefix/relocate.sh" || exit 1

smoke() {
  name=$1 program=$2
  shift 2
  case "$*" in *"(withheld "*) printf 'not run, since an argument is secret: %s\n' "$name"; return ;; esac
  # Only its reports and its last lines are kept, however much it prints.
  output=$({ "$prefix/$program" "$@" 2>&1; echo $? >.ended; } | awk '
    /^kiln-check / { if (++reports <= 10000 || !seen[$2]++) print; next }
    /(ERROR|WARNING): [A-Za-z]+Sanitizer: |\.[chC](c|h|pp|xx)?:[0-9]+:[0-9]+: runtime error: / {
      if (!found++) print "kiln-check failed sanitizer: " substr($0, 1, 1000) }
    { last[others++ % 5] = substr($0, 1, 1000) }
    END { for (n = others < 5 ? 0 : others - 5; n < others; n++) print last[n % 5] }')
  ended=$(cat .ended)
  printf '%s\n' "$output" | sed -n 's/^kiln-check /  /p'
  case "$output" in
    *"kiln-check failed "*) ended=1 ;;
    *"kiln-check no-device "*) [ -z "$required" ] || ended=1 ;;
  esac
  if [ "$ended" = 0 ]; then
    printf 'no check failed: %s\n' "$name"
  else
    printf '%s\n' "$output" | grep -v '^kiln-check ' | tail -n 5
    printf 'failed: %s\n' "$name"
    status=1
  fi
}

smoke_on_device() {
  if [ -n "$required" ]; then smoke "$@"; else printf 'not run without --require-device: %s\n' "$1"; fi
}

@CHECKS@
exit "$status"
