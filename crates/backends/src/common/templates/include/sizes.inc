inline uint64_t ElementBytes(HcclDataType type)
{
    switch (type) {
        case HCCL_DATA_TYPE_INT8:
        case HCCL_DATA_TYPE_UINT8:
        case HCCL_DATA_TYPE_HIF8:
        case HCCL_DATA_TYPE_FP8E4M3:
        case HCCL_DATA_TYPE_FP8E5M2:
        case HCCL_DATA_TYPE_FP8E8M0:
            return 1;
        case HCCL_DATA_TYPE_INT16:
        case HCCL_DATA_TYPE_UINT16:
        case HCCL_DATA_TYPE_FP16:
        case HCCL_DATA_TYPE_BFP16:
            return 2;
        case HCCL_DATA_TYPE_INT32:
        case HCCL_DATA_TYPE_UINT32:
        case HCCL_DATA_TYPE_FP32:
            return 4;
        case HCCL_DATA_TYPE_INT64:
        case HCCL_DATA_TYPE_UINT64:
        case HCCL_DATA_TYPE_FP64:
            return 8;
        case HCCL_DATA_TYPE_INT128:
            return 16;
        default:
            return 0;
    }
}

{% include "include/fraction.inc" %}

// The user's buffers in one call. Each is a row of blocks.
struct Call {
    const OpParam &param;
    const uint64_t element = ElementBytes(param.dataType);

    static bool IsVaried(HcclCMDType collective)
    {
        return collective == HCCL_CMD_ALLGATHER_V || collective == HCCL_CMD_REDUCE_SCATTER_V
               || collective == HCCL_CMD_ALLTOALLV || collective == HCCL_CMD_ALLTOALLVC;
    }

{% if varied %}
    // A V variant's sizes follow its OpParam, in elements: where each block of the input starts, the same for the
    // output, the counts of both, and what the rank needs of the matrix of counts if the call has one.
    const uint64_t *Sizes() const
    {
        return IsVaried(param.opType) ? reinterpret_cast<const uint64_t *>(&param + 1) : nullptr;
    }

    uint64_t Bytes(uint64_t length) const
    {
        return (Sizes() != nullptr ? Sizes()[2 * param.rankSize + length] : param.count) * element;
    }
{% else %}
    uint64_t Bytes(uint64_t) const
    {
        return param.count * element;
    }
{% endif %}

    char *Block(uint32_t buffer, uint64_t block) const
    {
{% if varied %}
        const uint64_t start = Sizes() != nullptr ? Sizes()[buffer * param.rankSize + block] : block * param.count;
{% else %}
        const uint64_t start = block * param.count;
{% endif %}
        return static_cast<char *>(buffer == INPUT ? param.inputPtr : param.outputPtr) + start * element;
    }

    // The block of a buffer at which the other buffer starts in a call in place.
    uint32_t OwnBlock(uint32_t buffer) const
    {
        switch (param.opType) {
            case HCCL_CMD_REDUCE_SCATTER:
            case HCCL_CMD_REDUCE_SCATTER_V:
            case HCCL_CMD_SCATTER:
                return buffer == INPUT ? param.myRank : 0;
            case HCCL_CMD_ALLGATHER:
            case HCCL_CMD_ALLGATHER_V:
            case HCCL_CMD_GATHER:
                return buffer == OUTPUT ? param.myRank : 0;
            default:
                return 0;
        }
    }

    bool InPlace() const
    {
        return param.inputPtr != nullptr && param.outputPtr != nullptr
               && Block(INPUT, OwnBlock(INPUT)) == Block(OUTPUT, OwnBlock(OUTPUT));
    }
};
