# Source this file from bash or zsh, to build and run against HCCLang's emulated toolkit.
ASCEND_HOME_PATH="$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")" && pwd)"
export ASCEND_HOME_PATH
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_AICPU_PATH="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PATH="$ASCEND_HOME_PATH/tools/ccec_compiler/bin:$PATH"
export CMAKE_PREFIX_PATH="$ASCEND_HOME_PATH/compiler/tikcpp/ascendc_kernel_cmake${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
