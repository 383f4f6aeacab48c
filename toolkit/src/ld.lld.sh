#!/bin/bash
# Stands in for the linker of AscendC kernels. What it calls an object is a shared library here.
home="$(dirname "$(readlink -f "$0")")/.."

if [[ " $* " != *aicorelinux* ]]; then
    # A host's build that asks for this linker means the system's.
    while read -r found; do
        [[ $found -ef $0 ]] || exec "$found" "$@"
    done < <(type -ap ld.lld)
    echo "ld.lld: error: this stand-in links only kernels; give -m aicorelinux" >&2
    exit 1
fi

inputs=() output=a.out kind=(-shared -Wl,--no-undefined,-Bsymbolic)
libraries=("-L$home/lib64" -lhcomm)
while (($#)); do
    case "$1" in
    -o) output="$2" && shift ;;
    -m | -Ttext) shift ;;
    -r) kind=(-r -nostdlib) libraries=() ;;
    -maicorelinux | -Ttext=* | -static | -n | -q | -x | -s | -S | --strip-*) ;;
    -*) inputs+=("-Wl,$1") ;;
    *) inputs+=("$1") ;;
    esac
    shift
done
exec g++ "${kind[@]}" "${inputs[@]}" "${libraries[@]}" -o "$output"
