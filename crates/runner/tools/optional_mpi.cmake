# Included by a project's first project(). `emulate` calls the operator itself, so on a machine
# without MPI it leaves out a subfolder that requires MPI, such as that of a test program.
include_guard(GLOBAL)

macro(find_package name)
    if("${name}" STREQUAL "MPI" AND NOT CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR
       AND "${ARGN}" MATCHES "REQUIRED")
        _find_package(MPI QUIET)
        if(NOT MPI_FOUND)
            message(STATUS "MPI is not installed, so ${CMAKE_CURRENT_SOURCE_DIR} is left out")
            return()
        endif()
    endif()
    _find_package(${ARGV})
endmacro()
