# Builds a project that is written for the root build of HCCL's repository, and has none of its own.
# One pass makes both the host library and the device library. Packing and signing are left out.
cmake_minimum_required(VERSION 3.16)
find_package(ASC REQUIRED)
find_package(AICPU REQUIRED)
project(emulated C CXX ASC AICPU)

set(KERNEL_MODE ON)
set(ASCEND_CANN_PACKAGE_PATH "$ENV{ASCEND_HOME_PATH}")
set(CUSTOM_OPS_OPP_LIB_PATH lib64)
set(CUSTOM_OPS_OPP_INC_PATH include)
set(CUSTOM_OPS_OPP_AICPU_CONFIG_PATH aicpu/config)

macro(project)
endmacro()
macro(cann_pack_targets_and_files)
endmacro()
macro(add_cann_sign_file)
endmacro()
macro(register_custom_aicpu_target)
endmacro()

add_subdirectory("${OPERATOR_PROJECT}" operator)
