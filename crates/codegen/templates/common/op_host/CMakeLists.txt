# {{ stamp }}

add_library(hccl SHARED {{ stem }}.cc {{ "exec_op.cc" if ccu else "launch_aicpu_kernel.cc" }})
target_compile_definitions(hccl PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
target_link_directories(hccl PUBLIC "${ASCEND_CANN_PACKAGE_PATH}/lib64")
target_link_libraries(hccl PUBLIC hcomm acl_rt)
{% set target = "hccl" %}
{% include "library.cmake" %}
