#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p build
home="$ASCEND_HOME_PATH"
g++ -std=c++17 -Wall -shared -fPIC -I"$home/include" -I"$home/pkg_inc" reduce_scatter.cc \
    -L"$home/lib64" -lhcomm -o build/libpull.so
