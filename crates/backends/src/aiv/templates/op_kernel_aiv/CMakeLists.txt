# {{ stamp }}

{% set headers = "" if in_part else "/../include" %}
set(cann "${ASCEND_CANN_PACKAGE_PATH}")
find_program(CCEC ccec HINTS "${cann}/tools/ccec_compiler/bin")
find_program(CCE_LLD ld.lld HINTS "${cann}/tools/ccec_compiler/bin")
find_path(ASCENDC_DIR kernel_operator.h HINTS "${cann}/tools/tikcpp/tikcfw" "${cann}/tikcpp/tikcfw"
    "${cann}/${CMAKE_SYSTEM_PROCESSOR}-linux/tikcpp/tikcfw")
if(NOT CCEC OR NOT CCE_LLD OR NOT ASCENDC_DIR)
    message(FATAL_ERROR "The toolkit at ${cann} lacks ccec, ld.lld or kernel_operator.h")
endif()

# The A2 and the A3 have core 220, and the Ascend 950 has core 310.
foreach(core 220 310)
    add_custom_command(OUTPUT kernel_${core}.o
        COMMAND "${CCEC}" -c -x cce -O2 -std=c++17 --cce-aicore-only --cce-aicore-arch=dav-c${core}-vec
            -D__CCE_AICORE__=${core} -D__DAV_C${core}__
            -mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000
            -mllvm -cce-aicore-record-overflow=false -mllvm -cce-aicore-addr-transform
            -mllvm -cce-aicore-jump-expand=true
            "-I${ASCENDC_DIR}" "-I${ASCENDC_DIR}/interface" "-I${ASCENDC_DIR}/impl" "-I${ASCENDC_DIR}/lib"
            "-I${CMAKE_CURRENT_SOURCE_DIR}{{ headers }}" "${CMAKE_CURRENT_SOURCE_DIR}/kernel.asc" -o unlinked_${core}.o
        COMMAND "${CCE_LLD}" -m aicorelinux -Ttext=0 -static unlinked_${core}.o -o kernel_${core}.o
        DEPENDS kernel.asc "${CMAKE_CURRENT_SOURCE_DIR}{{ headers }}/launch.h"
        VERBATIM
    )
    list(APPEND kernels "${CMAKE_CURRENT_BINARY_DIR}/kernel_${core}.o")
endforeach()

add_library(aiv OBJECT embed.cc{{ " " ~ stem ~ ".cc" if in_part }})
set_source_files_properties(embed.cc PROPERTIES OBJECT_DEPENDS "${kernels}")
set_target_properties(aiv PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(aiv PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
{% if in_part %}
target_compile_definitions(aiv PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
{% set target = "aiv" %}
{% include "library.cmake" %}
{% endif %}
target_sources(hccl PRIVATE $<TARGET_OBJECTS:aiv>)
