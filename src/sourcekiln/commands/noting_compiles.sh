#!/bin/sh
# In ccache's place: notes each compile, and leaves an empty file for it and for each link.
output= source= listing= compiles= links= previous=
for word; do
  case $previous in
    -o) output=$word previous=; continue ;;
    -MF | -MT | -MQ | --dependency-output) [ "$previous" = -MT ] || [ "$previous" = -MQ ] || listing=$word; previous=; continue ;;
  esac
  case $word in
    -c | --compile | -dc) compiles=yes ;;
    -o?*.o) output=${word#-o} ;;
    # A probe needs its answer, and the other compiles need a precompiled header.
    *cmTC_* | *CompilerId* | *meson-private* | conftest* | /dev/null | - | c-header | c++-header | -E | -S) exec @CCACHE@ "$@" ;;
    -*) ;;
    *.c | *.cc | *.cpp | *.cxx | *.C | *.cu | *.S) source=$word ;;
    *.o | *.a | @*) links=yes ;;
  esac
  previous=$word
done
case $source in /*) whole=$source ;; *) whole=$PWD/$source ;; esac
case $whole in "$TMPDIR"/* | */CMakeScratch/* | */CMakeTmp/* | */meson-private/*) exec @CCACHE@ "$@" ;; esac
if [ -n "$compiles" ] && [ -n "$source" ]; then
  name=${source##*/}
  : "${output:=${name%.*}.o}"
  note=$(mktemp @NOTES@/XXXXXXXX) || exit
  printf '%s\0' "$PWD" "$output" "$source" "$(wc -c <"$source")" "$@" >"$note"
  export -p >"$note.sh"
  : >"$output"
  [ -z "$listing" ] || : >"$listing"
elif [ -n "$links" ] && [ -n "$output" ] && [ -z "$compiles" ]; then
  printf '#!/bin/sh\nexit 1\n' >"$output" && chmod +x "$output"
else
  exec @CCACHE@ "$@"
fi
