#!/bin/bash
# {{ stamp }}
# Builds build/plugins, the folder for HCCL_PLUGIN_ALG_DIR.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# Plugins that other users can write are refused.
umask 022

type=Release
for option in "$@"; do
    case "$option" in
        --debug) type=Debug ;;
        *) echo "usage: bash build.sh [--debug]" >&2; exit 2 ;;
    esac
done

rm -rf build/plugins
cmake -S . -B build -DCMAKE_BUILD_TYPE="$type" -DCMAKE_INSTALL_PREFIX="$PWD/build/plugins" \
    -DASCEND_CANN_PACKAGE_PATH="${ASCEND_HOME_PATH:?is not set; source the set_env.sh of the toolkit}"
cmake --build build --parallel "$(nproc)"
cmake --install build
