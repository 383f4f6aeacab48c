# What find_package(AICPU) loads: the language AICPU, for kernels that are launched with <<<>>>.
include("${CMAKE_CURRENT_LIST_DIR}/asc-config.cmake")
