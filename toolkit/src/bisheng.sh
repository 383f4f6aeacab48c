#!/bin/bash
# Stands in for Huawei's compiler driver: has ccec compile each source, and links with g++.
home="$(readlink -f "$0")" && home="${home%/src/*}"
ccec="$home/tools/ccec_compiler/bin/ccec"
[[ " $* " == *" -c "* || " $* " == *" --version "* ]] && exec "$ccec" "$@"

objects="$(mktemp -d)" || exit
trap 'rm -rf "$objects"' EXIT
sources=() compiling=() linking=()
while (($#)); do
    case "$1" in
    -o | -L | -l | -Xlinker) linking+=("$1" "$2") && shift ;;
    -x | -mllvm | -Xclang | -I | -D | -U | -include | -isystem | -iquote) compiling+=("$1" "$2") && shift ;;
    -[lL]* | -Wl,* | -shared | -rdynamic | -pie) linking+=("$1") ;;
    -pthread | -fopenmp) compiling+=("$1") linking+=("$1") ;;
    -*) compiling+=("$1") ;;
    *.asc | *.aicpu | *.cpp | *.cc | *.cxx) linking+=("$objects/${#sources[@]}.o") sources+=("$1") ;;
    *) linking+=("$1") ;;
    esac
    shift
done
for index in "${!sources[@]}"; do
    "$ccec" -c "${compiling[@]}" "${sources[index]}" -o "$objects/$index.o" || exit
done
g++ "${linking[@]}" "-L$home/lib64" -lhcomm -pthread
