# {{ stamp }}

cmake_minimum_required(VERSION 3.16)
project(hccl_{% block kind %}operator{% endblock %} CXX)

if(NOT ASCEND_CANN_PACKAGE_PATH)
    message(FATAL_ERROR "Set ASCEND_CANN_PACKAGE_PATH to the toolkit, or run build.sh")
endif()

add_subdirectory(op_host)
{% if front %}
add_subdirectory(op_aiv)
{% endif %}
{% block products %}
add_subdirectory(shim)
add_subdirectory(test)
install(FILES include/hccl.h DESTINATION include)
{% endblock %}
{% block kernel required %}{% endblock %}
