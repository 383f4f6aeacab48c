# The stand-in is g++, which CMake tests for the host's code.
set(CMAKE_ASC_COMPILER_WORKS 1 CACHE INTERNAL "")
