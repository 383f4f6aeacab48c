{% extends "common/op_host/CMakeLists.txt" %}
{% block helpers %}{% endblock %}
