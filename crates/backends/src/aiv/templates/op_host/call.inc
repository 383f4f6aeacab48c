{% extends "common/op_host/call.inc" %}
{% block join_capture %}{% endblock %}
{% block capture %}{% endblock %}
{% block launch %}
    return LaunchAll(Call{param}, *ready, stream);
{% endblock %}
