#!/bin/bash
set -e
cd "$(dirname "$0")"
mkdir -p build
home="$ASCEND_HOME_PATH"
ccec -c -x cce --cce-aicore-only --cce-aicore-arch=dav-c220-vec -Wall -Werror kernel.asc -o build/kernel.tmp
ld.lld -m aicorelinux -Ttext=0 -static build/kernel.tmp -o build/seeded.o
g++ -std=c++17 -Wall -Werror -fPIC -I"$home/include" -DKERNELS="\"$PWD/build/seeded.o\"" -c host.cc -o build/host.tmp
g++ -shared build/host.tmp -o build/libseeded.so -L"$home/lib64" -lhcomm
g++ build/host.tmp -o "$home/opp/program" -L"$home/lib64" -lhcomm -pthread
