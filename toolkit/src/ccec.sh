#!/bin/bash
# Stands in for Huawei's compiler of AscendC, and builds one source for this machine with g++.
# Kernels and host code share a processor here, so a source that mixes them is compiled only once.
set -o pipefail
home="$(readlink -f "$0")" && home="${home%/src/*}"

refuse() {
    echo "${0##*/}: error: $*" >&2
    exit 1
}

options=() dependencies=() source= output= arch= compiles= device_only= auto_sync= is_aicpu=
while (($#)); do
    case "$1" in
    --version) echo "HCCLang's stand-in for ${0##*/}" && exec g++ --version ;;
    -c) compiles=1 ;;
    -o) output="$2" && shift ;;
    -xaicpu) is_aicpu=1 ;;
    -x) [[ $2 == aicpu ]] && is_aicpu=1; shift ;;
    -mllvm | -Xclang) shift ;;
    --cce-aicore-arch=* | --npu-arch=*) arch="${1#*=}" ;;
    --cce-aicore-only | --aicore-only) device_only=1 ;;
    --cce-auto-sync | --cce-auto-sync=on | --cce-auto-sync=true) auto_sync=on ;;
    --cce-auto-sync=*) auto_sync=off ;;
    --enable-simt) refuse "$1 is not emulated; start SIMT functions with asc_vf_call" ;;
    # The headers need C++17.
    -std=*++1[14]) ;;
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
[[ $compiles ]] || refuse "give -c, or link with bisheng"
name="${source##*/}"
output="${output:-${name%.*}.o}"
if [[ ${#dependencies[@]} != 0 ]]; then
    [[ " ${dependencies[*]} " == *" -MF "* ]] || dependencies+=(-MF "${output%.*}.d")
    [[ " ${dependencies[*]} " == *" -M"[TQ]" "* ]] || dependencies+=(-MT "$output")
fi

if [[ $is_aicpu || $source == *.aicpu ]]; then
    exec "$home/toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-g++" -c -xc++ -std=c++17 -fPIC -D__global__= \
        -D__aicpu__= -isystem "$home/asc/include/aicpu_api" -isystem "$home/include" \
        "${dependencies[@]}" "${options[@]}" "$source" -o "$output"
fi
case "$arch" in
dav-c220-vec | dav-2201) chip=(220 2201) ;;
dav-c310-vec | dav-3510) chip=(310 3510) ;;
"") refuse "$source: no architecture is given; give --npu-arch=dav-2201 or dav-3510" ;;
*) refuse "the architecture '$arch' is not emulated; give --cce-aicore-arch=dav-c220-vec or dav-c310-vec" ;;
esac

macros=("-D__CCE_AICORE__=${chip[0]}" "-D__NPU_ARCH__=${chip[1]}" "-D__DAV_C${chip[0]}__"
    "-D__DAV_C${chip[0]}_VEC__" -D__DAV_VEC__)
headers=(-isystem "$home/asc/include" -isystem "$home/asc/include/basic_api" -isystem "$home/include"
    -isystem "$home/asc/include/aicpu_api" -isystem "$home/asc/include/comm_api/aicore"
    -include "$home/asc/impl/language/prelude.h")
# Plain char is unsigned on the device.
language=(-std=c++17 -funsigned-char -O1 -fno-strict-aliasing -Wno-attributes)
# Line tables and real calls let a fault name its source line.
lines=(-g1 -fno-omit-frame-pointer -fno-optimize-sibling-calls -fno-crossjumping -fno-tree-tail-merge -fno-ipa-icf)
# Each access through a pointer calls a function of pointers.h.
pointers=(-fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0
    --param asan-stack=0 --param asan-globals=0 -fno-tree-ch)
# The body of each __global__ function gets a prologue. In an object of its own, that registers it.
if [[ $device_only ]]; then
    language+=(-fno-exceptions)
    prologue='[[gnu::used, gnu::section("hcclang_kernels"), gnu::aligned(8)]] '
    prologue+='static auto hcclangEntry = ::hcclang::Describe<\3>("\3");'
else
    headers+=(-DHCCLANG_MIXED_SOURCE)
    prologue='::hcclang::isKernelThread = true;'
    auto_sync="${auto_sync:-on}"
fi
[[ $auto_sync == on ]] && prologue+=' HcclangAivSyncAutomatically();'
kernels='s/\b(void(\s|#[^\n]*\n)+)__hcclang_global__/__hcclang_global__ \1/g; '
kernels+='s/__hcclang_global__([^;{]*\bvoid(\s|#[^\n]*\n)+(\w+)(\s|#[^\n]*\n)*(<[^;{]*>\s*)?\([^;{]*\{)/\1 '
kernels+="$prologue/g; s/__hcclang_global__//g"

preprocess() {
    g++ -E -xc++ -ftrack-macro-expansion=0 "${language[@]}" "${headers[@]}" "${options[@]}" "$@" "$source"
}

text="$(mktemp)" || exit
trap 'rm -f "$text"' EXIT

tests_for_the_device() {
    sed -nE 's/^# 1 "(.*)"( 1)?$/\1/p' "$text" | xargs -d '\n' grep -qsE '__(NPU_ARCH|CCE_AICORE)__'
}

exec 3>&1
{
    preprocess "${macros[@]}" "${dependencies[@]}" >"$text" || exit
    if [[ ! $device_only ]] && tests_for_the_device; then
        preprocess 2>/dev/null | awk -f "$home/src/host_only.awk" "$text" - >&2
    fi
    LC_ALL=C awk -f "$home/src/rewrite.awk" "$text" |
        LC_ALL=C sed -zE "$kernels" |
        LC_ALL=C g++ -c -xc++-cpp-output "${language[@]}" "${options[@]}" "${lines[@]}" "${pointers[@]}" \
            -fPIC -fmax-errors=1 -fdiagnostics-color=never -o "$output" -
} 2>&1 >&3 | awk -f "$home/src/ccec.awk" >&2 && exit
rm -f "$output"
exit 1
