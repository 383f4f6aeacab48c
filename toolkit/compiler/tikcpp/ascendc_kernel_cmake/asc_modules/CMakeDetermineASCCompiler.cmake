# CMake runs this when a project first enables ASC, and later reads the file that it writes.
set(tools "${HCCLANG_TOOLKIT_HOME}/tools/ccec_compiler/bin")
set(CMAKE_ASC_COMPILER "${tools}/bisheng" CACHE FILEPATH "The compiler of AscendC")
set(CMAKE_ASC_LLD_LINKER "${tools}/ld.lld" CACHE FILEPATH "The linker of AscendC kernels")
set(CMAKE_ASC_COMPILER_ENV_VAR ASC)
file(WRITE "${CMAKE_PLATFORM_INFO_DIR}/CMakeASCCompiler.cmake" "
set(CMAKE_ASC_COMPILER [==[${CMAKE_ASC_COMPILER}]==])
set(CMAKE_ASC_COMPILER_ENV_VAR ASC)
set(CMAKE_ASC_COMPILER_LOADED 1)
set(CMAKE_ASC_SOURCE_FILE_EXTENSIONS asc)
set(CMAKE_ASC_LINKER_PREFERENCE 20)
")
