# What find_package(ASC) loads: the language ASC.
get_filename_component(HCCLANG_TOOLKIT_HOME "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT ASCEND_CANN_PACKAGE_PATH)
    set(ASCEND_CANN_PACKAGE_PATH "${HCCLANG_TOOLKIT_HOME}")
endif()
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/asc_modules")

# Links kernels into <target>.o.
function(ascendc_fatbin_library target)
    add_library(${target} MODULE ${ARGN})
    target_compile_options(${target} PRIVATE --aicore-only)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE ASC)
endfunction()

function(ascendc_compile_definitions)
    target_compile_definitions(${ARGV})
endfunction()

function(ascendc_compile_options)
    target_compile_options(${ARGV})
endfunction()

function(ascendc_include_directories)
    target_include_directories(${ARGV})
endfunction()
