#!/bin/sh
# nvcc for the requested cards, whatever list a project has written in.
named= host=${CUDAHOSTCXX:-} single= source= left=$#
while [ "$left" -gt 0 ]; do
  word=$1 left=$((left - 1))
  shift
  case $word in
    -gencode | --generate-code | -arch | --gpu-architecture | -code | --gpu-code | -ccbin | --compiler-bindir | -std | --std)
      [ "$left" -gt 0 ] && word="$word=$1" left=$((left - 1)) && shift ;;
  esac
  case $word in
    -gencode=* | --generate-code=* | -arch=* | --gpu-architecture=* | -code=* | --gpu-code=*) named="$named $word"; continue ;;
    -ccbin=* | --compiler-bindir=*)
      case ${word#*=} in cc | gcc | c++ | g++) ;; *) host=${word#*=} ;; esac
      continue ;;
    -cubin | --cubin) single=cubin ;;
    -ptx | --ptx) single=ptx ;;
    -E | --preprocess | -optix-ir | --optix-ir | -M | -MM) single=yes ;;
    -std=c++[12][0-9] | --std=c++[12][0-9]) [ "${word##*+}" -ge "${KILN_LEAST_CXX:-0}" ] || word=-std=c++$KILN_LEAST_CXX ;;
    --objdir-as-tempdir | -objtemp) continue ;;
    *.cu) source=${word##*/} ;;
  esac
  set -- "$@" "$word"
done
set -f
chosen=$(awk -v named="$named" -v code=@CODE@ -v ptx=@PTX@ -v single="$single" -v source="$source" -v kept=@KEPT@ '
  function emit(arch, kind) {
    printf "-gencode=arch=compute_%s,code=%s_%s ", arch, kind, arch
    if (kind != "compute") { made = made " " arch; count++ }
  }
  BEGIN {
    kind = named ~ /lto_/ ? "lto" : "sm"
    codes = split(code, wanted); ptxs = split(ptx, portable)
    # These outputs are for one architecture. It stays, unless it cannot run on the one requested card.
    if (single) {
      own = match(named, /_[0-9]+[af]?/) ? substr(named, RSTART + 1, RLENGTH - 1) : ""
      unfit = single == "cubin" ? own != wanted[1] : single == "ptx" && own + 0 > wanted[1] + 0
      if (unfit && codes == 1 && own !~ /[af]$/) named = ""
      if (unfit && named && source) print source ": " own >>kept
      print named ? named : "-arch=" (codes ? "sm_" wanted[1] : "compute_" portable[1]); exit
    }
    for (i = 1; i <= codes; i++) asked[wanted[i] + 0]
    for (i = 1; i <= ptxs; i++) asked[portable[i] + 0]
    oldest = 1000; within = 1
    for (rest = named; match(rest, /_[0-9]+[af]?/); rest = substr(rest, RSTART + RLENGTH)) {
      arch = substr(rest, RSTART + 1, RLENGTH - 1)
      if (arch ~ /[af]$/) { special[arch + 0] = arch; lettered++ } else { plain[arch + 0]; general++ }
      if (arch + 0 < oldest) oldest = arch + 0
      if (!((arch + 0) in asked)) within = 0
    }
    for (i = 1; i <= codes; i++) {
      number = wanted[i] + 0
      if (number in special && wanted[i] !~ /[af]$/) { emit(special[number], kind); if (!(number in plain)) continue }
      # A kernel with a letter is for that card alone. One that follows the request from some card on needs that card.
      if (lettered && !general && !(number in special)) continue
      if (general && within && number < oldest) continue
      emit(wanted[i], kind)
    }
    if (lettered && !general && !count) { printf "%s", named; for (number in special) made = made " " special[number] }
    for (i = 1; i <= ptxs; i++)
      if ((general || !lettered || named ~ "compute_" portable[i] "([^0-9af]|$)") && !(general && within && portable[i] < oldest))
        emit(portable[i], "compute")
    if (source && made != (code ? " " code : "")) print source ":" made >>kept
  }')
pid=@SAME_PID@
if [ -n "$pid" ] && { [ -f "$pid.so" ] || { @CC@ -shared -fPIC "$pid.c" -o "$pid.$$" && mv "$pid.$$" "$pid.so"; }; }; then
  KILN_SAME_PID=$(printf '%s' "$*" | cksum)
  export KILN_SAME_PID LD_PRELOAD="$pid.so${LD_PRELOAD:+:$LD_PRELOAD}"
fi
# Or else the name of a temporary file gets into the object.
exec @COMPILER@ ${source:+--objdir-as-tempdir} ${host:+-ccbin} ${host:+"$host"} "$@" $chosen
