{% extends "common/op_host/cluster.inc" %}
{% block protocols %}
    enum { HCCS, SIO = 3, UB_MEM = 6, HCCS_ONLY = 8 };
    if (ThisChip() == Chip::ASCEND_950) {
        return {UB_MEM};
    }
    return {HCCS, HCCS_ONLY, SIO};
{% endblock %}
{% block layer_matches %}named < 0 || layer.first == named{% endblock %}
