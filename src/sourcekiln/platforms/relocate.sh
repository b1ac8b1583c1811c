#!/bin/sh
# Some files of this package hold the path of its folder. Run this after unpacking it, and again after moving it.
set -eu
export LC_ALL=C
CDPATH= cd -- "$(dirname -- "$0")"
new=$PWD standin=@PLACEHOLDER@
room=${#standin} length=$(($(printf %s "$new" | wc -c)))

refuse() {
  printf 'cannot relocate to %s: %s\n' "$new" "$1" >&2
  exit 1
}

recipe() {
  record=share/kiln/$1.at old=$standin
  [ ! -f "$record" ] || old=$(cat "$record")
}

recorded() {
  [ "$pass" = check ] || [ "$old" = "$new" ] || printf %s "$new" >"$record"
}

put() {
  dd of="./$1" bs=1 seek="$2" conv=notrunc 2>/dev/null
}

# FILE, then OFFSET:TAIL for each slot. A string may end after its tail, unless that is -1.
binary() {
  file=$1
  shift
  [ $length -le $room ] || refuse "$file has room for $room bytes"
  [ "$pass" = write ] && [ "$old" != "$new" ] || return 0
  for slot; do
    offset=${slot%:*} tail=${slot#*:}
    if [ "$tail" -ge 0 ] && [ $((length + tail)) -lt $room ]; then
      dd if=/dev/zero bs=$room count=1 2>/dev/null | put "$file" "$offset"
      { printf %s "$new"; dd if="./$file" bs=1 skip=$((offset + room)) count=$((tail + 1)) 2>/dev/null; } | put "$file" "$offset"
    else
      { printf "%0$((room + 1 - length))d" 0 | tr 0 /; printf %s "${new#/}"; } | put "$file" "$offset"
    fi
  done
}

# FILE, the characters to escape, those that cannot stand there, its size with the stand-in, and its slots.
text() {
  [ "$old" != "$new" ] && [ -f "./$1" ] || return 0
  if [ "$pass" = check ]; then
    NEW=$new FORBIDS="$3
" awk 'BEGIN { for (n = 1; (c = substr(ENVIRON["FORBIDS"], n, 1)) != ""; n++) if (index(ENVIRON["NEW"], c)) exit 1 }' ||
      refuse "$1 cannot hold a path with any of $3"
    return
  fi
  cp -p "./$1" .kiln-relocating
  chmod u+w .kiln-relocating
  { cat "./$1"; echo; } | OLD=$old NEW=$new ESCAPES=$2 awk -v size="$4" -v slots="$5" -v room=$room '
    function spelled(path,  n, c, result) {
      for (n = 1; (c = substr(path, n, 1)) != ""; n++) result = result (index(ENVIRON["ESCAPES"], c) ? "\\" : "") c
      return result
    }
    { all = all (NR > 1 ? "\n" : "") $0 }
    END {
      old = spelled(ENVIRON["OLD"]); new = spelled(ENVIRON["NEW"]); growth = length(old) - room
      count = split(slots, at, " "); exact = length(all) == size + count * growth
      for (n = 1; n <= count; n++) {
        at[n] += (n - 1) * growth + 1
        if (substr(all, at[n], length(old)) == old) is_slot[at[n]] = 1; else exact = 0
      }
      # In an edited file the slots have moved, so the old path is looked for. A longer name is another one.
      for (start = 1; (n = index(substr(all, start), old)); start += n - 1 + length(old)) {
        here = start + n - 1
        begins = !growth || substr(all, 1, here - 1) ~ /(^|[^A-Za-z0-9_.\/~+]|:\/\/|-[A-Za-z]|\$[A-Za-z0-9_]+)$/
        whole = begins && substr(all, here + length(old), 2) !~ /^([A-Za-z0-9_+~-]|\.[A-Za-z0-9_])/
        printf "%s%s", substr(all, start, n - 1), (exact ? here in is_slot : whole) ? new : old
      }
      printf "%s", substr(all, start)
    }' >.kiln-relocating
  if [ -L "./$1" ]; then cat .kiln-relocating >"./$1" && rm .kiln-relocating; else mv -f .kiln-relocating "./$1"; fi
}

for pass in check write; do
@FILES@
done
