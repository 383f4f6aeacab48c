{% extends "common/include/common.h" %}
{% block before_parameters %}
// A library may have another engine's operator beside this one.
namespace ops_aiv {
{% endblock %}
{% block engine_fields %}{% endblock %}
{% block after_parameters %}
} // namespace ops_aiv
{% endblock %}
