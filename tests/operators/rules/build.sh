#!/bin/bash
set -e
cd "$(dirname "$0")"
mkdir -p build/lib64 build/bin build/shim
home="$ASCEND_HOME_PATH"
flags=(-std=c++17 -Wall -Werror -I"$home/include" -I"$home/pkg_inc" -L"$home/lib64")
g++ "${flags[@]}" -shared -fPIC kernel.cc -o build/lib64/librules_kernel.so -lhcomm
g++ "${flags[@]}" -shared -fPIC closing.cc -o build/lib64/librules_closing.so -lhcomm
g++ "${flags[@]}" -shared -fPIC host.cc -o build/lib64/librules.so -Lbuild/lib64 -lrules_closing -lhcomm -lruntime -ldl
g++ "${flags[@]}" job.cc -o build/bin/job -lhccl -lhcomm -ldl -pthread
# It stands for a shim, which `emulate` must leave alone.
echo 'int HcclAllReduce(void) { return 4; }' | gcc -xc -shared -fPIC - -o build/shim/libhccl.so
ln -sf "$PWD/build/bin/job" "$home/opp/job"
