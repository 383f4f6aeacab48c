// Forgets the pointers that this rank has no use for. Refuses buffers that overlap, unless the call is in place.
HcclResult CheckBuffers(OpParam &param, const Ready &ready)
{
    const Call call{param};
    void **pointers[] = {&param.inputPtr, &param.outputPtr};
    std::vector<std::pair<char *, char *>> spans[2];
    for (const uint32_t buffer : {INPUT, OUTPUT}) {
        for (uint32_t block = 0; block < ready.blocks[buffer]; ++block) {
            const uint64_t bytes = call.Bytes(buffer * param.rankSize + block);
            if (bytes == 0) {
                continue;
            }
            CHK_PTR_NULL(*pointers[buffer]);
            char *start = call.Block(buffer, block);
            if (spans[buffer].empty() || spans[buffer].back().second != start) {
                spans[buffer].push_back({start, start});
            }
            spans[buffer].back().second += bytes;
        }
        *pointers[buffer] = spans[buffer].empty() ? nullptr : *pointers[buffer];
    }
    if (PLANS[ready.plan].inPlace && call.InPlace()) {
        return HCCL_SUCCESS;
    }
    for (const auto &input : spans[INPUT]) {
        for (const auto &output : spans[OUTPUT]) {
            if (input.first < output.second && output.first < input.second) {
                HCCL_ERROR("the input and the output overlap in a way that the plan does not serve");
                return HCCL_E_NOT_SUPPORT;
            }
        }
    }
    return HCCL_SUCCESS;
}

HcclResult Begin(OpParam &param, HcclCMDType collective, HcclComm comm, aclrtStream stream)
{
    CHK_PTR_NULL(comm);
    CHK_PTR_NULL(stream);
    std::snprintf(param.tag, sizeof(param.tag), "%s", TAG);
    param.opType = collective;
    CHK_RET(HcclGetRankId(comm, &param.myRank));
    return HcclGetRankSize(comm, &param.rankSize);
}

{% block join_capture %}
// In a graph that is being captured, a stream's tasks count only if the graph is told of it.
HcclResult JoinCapture(aclrtStream captured, aclrtStream other)
{
    aclmdlRICaptureStatus capture = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    aclmdlRI graph = nullptr;
    const aclError asked = other != nullptr ? aclmdlRICaptureGetInfo(captured, &capture, &graph) : ACL_SUCCESS;
    ACLCHECK(asked == ACL_ERROR_RT_FEATURE_NOT_SUPPORT ? ACL_SUCCESS : asked);
    if (capture == ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE) {
        CHK_PTR_NULL(AddStreamToGraph);
        ACLCHECK(AddStreamToGraph(other, graph));
    }
    return HCCL_SUCCESS;
}

{% endblock %}
{% if varied %}
// param.count is the elements of the longest block.
HcclResult Run(OpParam &param, HcclComm comm, aclrtStream stream, uint64_t elements = 0)
{% else %}
HcclResult Run(OpParam &param, HcclComm comm, aclrtStream stream)
{% endif %}
{
    const uint64_t element = ElementBytes(param.dataType);
    if (element == 0) {
        return Decline("%d is no HcclDataType that this operator knows", param.dataType);
    }
    if (param.root >= param.rankSize || param.count > (uint64_t(1) << 48) / element) {
        HCCL_ERROR("the root or the count is out of range");
        return HCCL_E_PARA;
    }
    // A rank of an AlltoAllV cannot know that the others have nothing to send either.
    if (param.count == 0 && param.opType != HCCL_CMD_ALLTOALLV) {
        return HCCL_SUCCESS;
    }
    const Ready *ready = nullptr;
    CHK_RET(Pick(comm, param, {{ "elements" if varied else "0" }}, ready));
    if (ready == nullptr) {
        return HCCL_SUCCESS;
    }
    CHK_RET(CheckBuffers(param, *ready));

    // An A3 refuses this, and an A2 ignores it.
    if (ThisChip() == Chip::ASCEND_950) {
        char commName[COMM_INDENTIFIER_MAX_LENGTH] = {};
        HcclDfxOpInfo diagnostics{};
        CHK_RET(HcclGetCommName(comm, commName));
        CHK_RET(HcclDfxRegOpInfoByCommId(commName, &diagnostics));
    }
{% block capture %}
    CHK_RET(JoinCapture(stream, ready->otherStream));
{% endblock %}
{% block launch required %}{% endblock %}
}
{% if varied %}

// The sizes of a V variant, as Call::Sizes() has them.
struct Sizes {
    const size_t ranks;
    std::vector<uint64_t> all = std::vector<uint64_t>(4 * ranks);

    // Returns the sum of the counts. Without starts, the blocks are packed.
    uint64_t Set(uint32_t buffer, const void *counts, const void *starts, size_t blocks, size_t stride = 1)
    {
        uint64_t sum = 0;
        for (size_t block = 0; block < blocks; ++block) {
            all[buffer * ranks + block] = starts != nullptr ? static_cast<const uint64_t *>(starts)[block] : sum;
            sum += all[(2 + buffer) * ranks + block] = static_cast<const uint64_t *>(counts)[block * stride];
        }
        return sum;
    }

{% block sizes_comment %}{% endblock %}
    HcclResult Run(OpParam &param, HcclComm comm, aclrtStream stream, uint64_t elements) const
    {
        param.count = *std::max_element(all.begin() + 2 * ranks, all.end());
        static_assert(sizeof(OpParam) % sizeof(uint64_t) == 0, "the sizes must be aligned");
        std::vector<uint64_t> argument(sizeof(OpParam) / sizeof(uint64_t));
        argument.insert(argument.end(), all.begin(), all.end());
        OpParam *copy = new (argument.data()) OpParam(param);
        return {{ space }}::Run(*copy, comm, stream, elements);
    }
};
{% endif %}
