{% extends "common/op_host/survey.inc" %}
{% block scratch_bytes %}
    const uint64_t scratchBytes = BANK_BYTES;
{% endblock %}
{% block check_chip %}
    if (ThisChip() == Chip::OTHER) {
        return Decline("%s", "only an A2, an A3 or an Ascend 950 runs this kernel");
    }
{% endblock %}
