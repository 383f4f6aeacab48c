# The stand-in is g++, which CMake tests for the host's code.
set(CMAKE_AICPU_COMPILER_WORKS 1 CACHE INTERNAL "")
