# CMake runs this when a project first enables AICPU, and later reads the file that it writes.
set(CMAKE_AICPU_COMPILER "${HCCLANG_TOOLKIT_HOME}/tools/ccec_compiler/bin/bisheng"
    CACHE FILEPATH "The compiler of AICPU kernels")
set(CMAKE_AICPU_COMPILER_ENV_VAR AICPU)
file(WRITE "${CMAKE_PLATFORM_INFO_DIR}/CMakeAICPUCompiler.cmake" "
set(CMAKE_AICPU_COMPILER [==[${CMAKE_AICPU_COMPILER}]==])
set(CMAKE_AICPU_COMPILER_ENV_VAR AICPU)
set(CMAKE_AICPU_COMPILER_LOADED 1)
set(CMAKE_AICPU_SOURCE_FILE_EXTENSIONS aicpu)
")
