# {{ stamp }}

get_filename_component(hccl_path "${ASCEND_CANN_PACKAGE_PATH}/lib64/libhccl.so" ABSOLUTE)

# The linker notes a library by its SONAME. That of this stand-in is HCCL's full path, so the shim asks for that.
add_library(hccl_by_path SHARED shim.cc)
set_target_properties(hccl_by_path PROPERTIES NO_SONAME ON SUFFIX .stand-in)
target_link_options(hccl_by_path PRIVATE -Xlinker "-soname=${hccl_path}")
target_compile_definitions(hccl_by_path PRIVATE HCCL_PATH="")

add_library(hccl_shim SHARED shim.cc)
set_target_properties(hccl_shim PROPERTIES OUTPUT_NAME hccl INSTALL_RPATH "$ORIGIN/../lib64"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/unplaced/shim")
target_compile_definitions(hccl_shim PRIVATE HCCL_PATH="${hccl_path}")
add_dependencies(hccl_shim hccl hccl_by_path)
target_link_libraries(hccl_shim PRIVATE -Wl,--no-as-needed "$<TARGET_FILE:hccl>" "$<TARGET_FILE:hccl_by_path>")
install(TARGETS hccl_shim LIBRARY DESTINATION shim)
