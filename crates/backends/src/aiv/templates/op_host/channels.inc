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
            // A 950 shares the channel among operators. An A2 or A3 has one for each registration, and no real tags.
            while (count > 0 && ThisChip() == Chip::ASCEND_950 && std::strcmp(tags[count - 1], TAG) != 0) {
                --count;
            }
            if (count == 0 || memories[count - 1].size < CONTEXT_BYTES) {
                HCCL_ERROR("the channel to rank %u does not map that rank's context", entry.first.first);
                return HCCL_E_NOT_SUPPORT;
            }
            entry.second.context = reinterpret_cast<uint64_t>(memories[count - 1].addr);
{% endblock %}
