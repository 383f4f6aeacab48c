{% extends "common/plugin/selector.cc" %}
{% block reduced_element_bytes %}
constexpr uint64_t ELEMENT_BYTES[] = {1, 2, 4, 2, 4, 0, 0, 0, 0, 0, 0, 2};
{% endblock %}
