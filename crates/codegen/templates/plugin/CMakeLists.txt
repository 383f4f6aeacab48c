# {{ stamp }}

cmake_minimum_required(VERSION 3.16)
project(hccl_plugin CXX)

if(NOT ASCEND_CANN_PACKAGE_PATH)
    message(FATAL_ERROR "Set ASCEND_CANN_PACKAGE_PATH to the toolkit, or run build.sh")
endif()

# The implementation is an operator, under names that do not clash with HCCL's own.
add_subdirectory(op_host)
set_target_properties(hccl PROPERTIES OUTPUT_NAME {{ name }}Impl)
{% for one in selectors if one.symbol != one.written %}
target_compile_definitions(hccl PRIVATE {{ one.written }}={{ one.symbol }})
{% endfor %}
{% for one in selectors %}

add_library({{ one.library }} MODULE selector/{{ one.stem }}.cc)
target_compile_options({{ one.library }} PRIVATE -std=c++17 -Wall -Werror -fvisibility=hidden)
target_link_libraries({{ one.library }} PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS {{ one.library }} LIBRARY DESTINATION {{ one.operator }})
{% endfor %}

{% if ccu %}
add_subdirectory(op_kernel_ccu)
{% else %}
install(FILES op_kernel_aicpu/aicpu_kernel.json DESTINATION config)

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
