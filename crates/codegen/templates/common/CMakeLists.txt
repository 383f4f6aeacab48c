# {{ stamp }}

cmake_minimum_required(VERSION 3.16)
project(hccl_{% block kind %}operator{% endblock %} CXX)

if(NOT ASCEND_CANN_PACKAGE_PATH)
    message(FATAL_ERROR "Set ASCEND_CANN_PACKAGE_PATH to the toolkit, or run build.sh")
endif()

add_subdirectory(op_host)
{% block products %}
add_subdirectory(shim)
add_subdirectory(test)
install(FILES include/hccl.h DESTINATION include)
{% endblock %}
{% if ccu %}
add_subdirectory(op_kernel_ccu)
{% else %}
install(FILES op_kernel_aicpu/descriptor.json DESTINATION config RENAME {{ tag }}.json)

# The device library takes the toolkit's cross compiler, so it is a project of its own.
include(ExternalProject)
ExternalProject_Add(hccl_device
    SOURCE_DIR "${PROJECT_SOURCE_DIR}/op_kernel_aicpu"
    BINARY_DIR "${PROJECT_BINARY_DIR}/device_build"
    BUILD_ALWAYS ON
    CMAKE_ARGS
        "-DASCEND_CANN_PACKAGE_PATH=${ASCEND_CANN_PACKAGE_PATH}"
        "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}"
        "-DCMAKE_CXX_COMPILER=${ASCEND_CANN_PACKAGE_PATH}/toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-g++"
        "-DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}"
)
{% endif %}
