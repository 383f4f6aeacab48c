{% extends "common/CMakeLists.txt" %}
{% block kernel %}
add_subdirectory(op_kernel_aiv)
{% endblock %}
