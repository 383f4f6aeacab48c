#!/bin/bash
set -e
cd "$(dirname "$0")"
mkdir -p build
home="$ASCEND_HOME_PATH"
g++ -std=c++17 -Wall -Werror -fPIC -I"$home/include" -I"$home/pkg_inc" -c host.cc -o build/host.o
g++ -shared build/host.o -o build/libseeded.so -L"$home/lib64" -lhcomm
g++ build/host.o -o "$home/opp/program" -L"$home/lib64" -lhcomm -pthread
