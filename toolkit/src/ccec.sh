#!/bin/bash
# Stands in for Huawei's compiler of AscendC kernels, and builds them for this machine with g++.
set -o pipefail
home="$(dirname "$(readlink -f "$0")")/.."

refuse() {
    echo "${0##*/}: error: $*" >&2
    exit 1
}

options=() dependencies=() source= output= arch= compiles= device_only=
while (($#)); do
    case "$1" in
    --version) echo "HCCLang's stand-in for ${0##*/}" && exec g++ --version ;;
    -c) compiles=1 ;;
    -o) output="$2" && shift ;;
    -x | -mllvm | -Xclang) shift ;;
    --cce-aicore-arch=* | --npu-arch=*) arch="${1#*=}" ;;
    --cce-aicore-only | --aicore-only) device_only=1 ;;
    --cce-auto-sync | --cce-auto-sync=on) refuse "$1 is not emulated; order the pipes in the kernel" ;;
    --cce-* | --asc-* | -x* | -Xaicore-* | -O* | -g* | -s | -fstack-protector* | -fvisibility*) ;;
    # g++ warns of other things than Huawei's compiler does.
    -Werror | -Werror=* | -ferror-limit=*) ;;
    -MD | -MMD | -MP) dependencies+=("$1") ;;
    -MF | -MT | -MQ) dependencies+=("$1" "$2") && shift ;;
    -I | -D | -U | -include | -isystem | -iquote) options+=("$1" "$2") && shift ;;
    -*) options+=("$1") ;;
    *)
        [[ $source ]] && refuse "give one source file, not $source and $1"
        source="$1"
        ;;
    esac
    shift
done
[[ $source ]] || refuse "no source file is given"
[[ $compiles && $device_only ]] ||
    refuse "$source: source that mixes host and device code is not emulated; give -c and --cce-aicore-only"
case "$arch" in
dav-c220-vec | dav-2201) chip=(220 2201) ;;
dav-c310-vec | dav-3510) chip=(310 3510) ;;
*) refuse "the architecture '$arch' is not emulated; give --cce-aicore-arch=dav-c220-vec or dav-c310-vec" ;;
esac
name="${source##*/}"
output="${output:-${name%.*}.o}"
if [[ ${#dependencies[@]} != 0 ]]; then
    [[ " ${dependencies[*]} " == *" -MF "* ]] || dependencies+=(-MF "${output%.*}.d")
    [[ " ${dependencies[*]} " == *" -M"[TQ]" "* ]] || dependencies+=(-MT "$output")
fi

macros=("-D__CCE_AICORE__=${chip[0]}" "-D__NPU_ARCH__=${chip[1]}" "-D__DAV_C${chip[0]}__"
    "-D__DAV_C${chip[0]}_VEC__" -D__DAV_VEC__)
headers=(-isystem "$home/asc/include" -isystem "$home/asc/include/basic_api" -isystem "$home/include"
    -include "$home/asc/impl/language/prelude.h")
# Plain char is unsigned on the device.
language=(-std=c++17 -funsigned-char -O1 -fno-exceptions -fno-strict-aliasing)
# Line tables and real calls let a fault name its source line.
lines=(-g1 -fno-omit-frame-pointer -fno-optimize-sibling-calls -fno-crossjumping -fno-tree-tail-merge -fno-ipa-icf)
# Each access through a pointer calls a function of pointers.h.
pointers=(-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0
    --param asan-stack=0 --param asan-globals=0 -fno-tree-ch)
# The body of each __global__ function gets a line that registers it.
register='s/\b(void(\s|#[^\n]*\n)+)__hcclang_global__/__hcclang_global__ \1/g; '
register+='s/__hcclang_global__([^;{]*\bvoid(\s|#[^\n]*\n)+(\w+)(\s|#[^\n]*\n)*\([^;{]*\{)/\1 '
register+='[[gnu::used, gnu::section("hcclang_kernels"), gnu::aligned(8)]] '
register+='static auto hcclangEntry = ::hcclang::Describe<\3>("\3");/g; s/__hcclang_global__//g'

exec 3>&1
{
    g++ -E -xc++ "${language[@]}" "${macros[@]}" "${headers[@]}" "${dependencies[@]}" "${options[@]}" "$source" |
        LC_ALL=C sed -zE "$register" |
        LC_ALL=C g++ -c -xc++-cpp-output "${language[@]}" "${options[@]}" "${lines[@]}" "${pointers[@]}" \
            -fPIC -fmax-errors=1 -fdiagnostics-color=never -o "$output" -
} 2>&1 >&3 | awk -f "$home/src/ccec.awk" >&2 && exit
rm -f "$output"
exit 1
