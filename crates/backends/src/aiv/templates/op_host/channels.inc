{% extends "common/op_host/channels.inc" %}
{% block channel_fields %}
        uint64_t context = 0; // The peer's.
{% endblock %}
{% block acquire_parameters %}HcclMemHandle own{% endblock %}
{% block describe %}
            desc.memHandles = &own;
            desc.memHandleNum = 1;
{% endblock %}
{% block engine %}AIV{% endblock %}
{% block after_acquire %}
            uint32_t count = 0;
            CommMem *memories = nullptr;
            char **tags = nullptr;
            CHK_RET(HcclChannelGetRemoteMems(cluster.comm, entry.second.handle, &count, &memories, &tags));
            char **found = std::find_if(tags, tags + count, [](const char *tag) { return std::strcmp(tag, TAG) == 0; });
            if (found == tags + count) {
                HCCL_ERROR("the channel to rank %u does not map that rank's context", entry.first.first);
                return HCCL_E_NOT_SUPPORT;
            }
            entry.second.context = reinterpret_cast<uint64_t>(memories[found - tags].addr);
{% endblock %}
