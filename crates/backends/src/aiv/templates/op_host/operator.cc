{% extends "common/op_host/operator.cc" %}
{% block own_headers %}{% endblock %}
{% block weak_symbols %}

// The kernel's objects, from embed.cc.
extern const char aivKernel220[], aivKernel220End[], aivKernel310[], aivKernel310End[];
{% endblock %}
{% block constants %}
constexpr CommEngine HOST_ENGINE = COMM_ENGINE_CPU_TS;
constexpr uint32_t CHANNEL_NOTIFIES = 3; // As HCCL asks. The kernel uses none.
{% endblock %}
{% block before_call %}
{% include "op_host/launch.inc" %}

{% endblock %}
