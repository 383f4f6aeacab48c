{% extends "common/run.sh" %}
{% block prepare %}
export HCCL_OP_EXPANSION_MODE="${HCCL_OP_EXPANSION_MODE:-AIV}"
{% endblock %}
