{% extends "common/op_host/tables.inc" %}
{% block last_column %}further{% endblock %}
{% block last_column_end %}blocks, length}{% endblock %}
{% block more_rows %}
//   {LAUNCH, the blocks of the busiest rank, the most lanes, what a block needs for lane n, over n * (n - 1), in bytes}
// A thread is a block of the kernel, and a notify is a cell of the rank that waits.
{% endblock %}
{% block default_layer %}has a link.{% endblock %}
{% block plan_fields %}
    bool isWide; // Whether scratch holds fp16 and bf16 as fp32.
{% endblock %}
{% block plan_values %}, {{ "true" if plan.extra.is_wide else "false" }}{% endblock %}
