HcclResult Layers(HcclComm comm, std::vector<uint32_t> &layers)
{
    uint32_t *list = nullptr;
    uint32_t count = 0;
    CHK_RET(HcclRankGraphGetLayers(comm, &list, &count));
    layers.assign(list, list + count);
    std::sort(layers.begin(), layers.end());
    return HCCL_SUCCESS;
}

// The sizes of the groups below the whole cluster, layer by layer, then the ranks: "8+4/12".
HcclResult Cluster(HcclComm comm, uint32_t ranks, std::string &cluster)
{
    std::vector<uint32_t> layers;
    CHK_RET(Layers(comm, layers));
    for (const uint32_t layer : layers) {
        uint32_t *list = nullptr;
        uint32_t count = 0;
        CHK_RET(HcclRankGraphGetInstSizeListByLayer(comm, layer, &list, &count));
        if (count == 1) {
            break;
        }
        std::vector<uint32_t> sizes(list, list + count);
        std::sort(sizes.rbegin(), sizes.rend());
        for (uint32_t nth = 0; nth < count; ++nth) {
            cluster += std::to_string(sizes[nth]) + (nth + 1 < count ? "+" : "/");
        }
    }
    cluster += std::to_string(ranks);
    return HCCL_SUCCESS;
}

// Gathers the channels that the steps need, and acquires them together: one for each peer and layer.
struct Channels {
    HcclComm comm;
    uint32_t rank;
    std::map<std::pair<uint32_t, int64_t>, size_t> known{};
    std::vector<HcclChannelDesc> descs{};
    std::vector<ChannelHandle> handles{};
{% if ccu %}
    uint32_t lowest = 0;
{% else %}
    std::vector<char *> scratch{};
{% endif %}

    // A layer below 0 means the lowest that has a link{{ ", from layer `lowest` on" if ccu }}.
    HcclResult Need(uint32_t peer, int64_t wanted)
    {
        if (known.count({peer, wanted}) > 0) {
            return HCCL_SUCCESS;
        }
        std::vector<uint32_t> layers;
        CHK_RET(Layers(comm, layers));
        for (const uint32_t layer : layers) {
            CommLink *links = nullptr;
            uint32_t count = 0;
            if (({{ "wanted >= 0 ? layer != wanted : layer < lowest" if ccu else "wanted >= 0 && layer != wanted" }})
                || HcclRankGraphGetLinks(comm, layer, rank, peer, &links, &count) != HCCL_SUCCESS || count == 0) {
                continue;
            }
            const auto entry = known.insert({std::make_pair(peer, int64_t(layer)), descs.size()});
            known[{peer, wanted}] = entry.first->second;
            return entry.second ? Describe(peer, links, count) : HCCL_SUCCESS;
        }
        HCCL_ERROR("the plan needs a link from rank %u to rank %u that the rank graph lacks", rank, peer);
        return HCCL_E_NOT_SUPPORT;
    }

    HcclResult Describe(uint32_t peer, const CommLink *links, uint32_t count)
    {
        const CommLink *link = std::find_if(links, links + count, [](const CommLink &candidate) {
            return candidate.linkAttr.linkProtocol == COMM_PROTOCOL_UBC_CTP;
        });
        link = link == links + count ? links : link;
        HcclChannelDesc desc;
        CHK_RET(HcclChannelDescInit(&desc, 1));
        desc.remoteRank = peer;
        desc.channelProtocol = link->linkAttr.linkProtocol;
        desc.localEndpoint = link->srcEndpointDesc;
        desc.remoteEndpoint = link->dstEndpointDesc;
        desc.notifyNum = CHANNEL_NOTIFIES;
        descs.push_back(desc);
        return HCCL_SUCCESS;
    }

    HcclResult Acquire({{ "uint64_t ownBytes" if not ccu }})
    {
        // Both ends must ask for the channels between them in one order.
        std::vector<HcclChannelDesc> sorted;
        std::map<size_t, size_t> position;
        for (const auto &entry : known) {
            if (entry.first.second >= 0) {
                position[entry.second] = sorted.size();
                sorted.push_back(descs[entry.second]);
            }
        }
        for (auto &entry : known) {
            entry.second = position[entry.second];
        }
        descs = sorted;
        handles.resize(descs.size());
        if (!descs.empty()) {
            CHK_RET(HcclChannelAcquire(comm, COMM_ENGINE_{{ "CCU" if ccu else "AICPU_TS" }}, descs.data(), descs.size(), handles.data()));
        }
{% if not ccu %}
        for (const ChannelHandle handle : handles) {
            void *buffer = nullptr;
            uint64_t bytes = 0;
            CHK_RET(HcclChannelGetHcclBuffer(comm, handle, &buffer, &bytes));
            if (bytes < ownBytes) {
                HCCL_ERROR("the HCCL buffers of the ranks differ in size");
                return HCCL_E_NOT_SUPPORT;
            }
            scratch.push_back(static_cast<char *>(buffer));
        }
{% endif %}
        return HCCL_SUCCESS;
    }
};

// One plan for one root, while it is being set up.
struct Variant {
    const Plan &plan;
    uint32_t root;
    std::vector<Values> steps;
    std::vector<std::vector<Values>> cells{}; // By rank.
    uint64_t sliceBytes = 0;

    // Where a group of a rank's scratch starts.
    uint64_t GroupStart(uint32_t rank, size_t group, uint64_t slice) const
    {
        uint64_t start = 0;
        for (size_t nth = 0; nth < group; ++nth) {
            start += cells[rank][nth][2] * FractionStart(cells[rank][nth][1], plan.grain, slice);
        }
        return start;
    }

    // Finds the largest slice that suits the scratch of every rank, and the limit on a piece.
    HcclResult FitSlice(uint64_t scratchBytes)
    {
        for (uint32_t rank = 0; rank < plan.ranks; ++rank) {
            cells.push_back(Expand(plan.cells, root, rank));
        }
        for (uint64_t more = uint64_t(1) << 40; more >= ALIGNMENT; more /= 2) {
            bool fits = FractionStart(plan.widest, plan.grain, sliceBytes + more) <= plan.pieceBytes;
            for (uint32_t rank = 0; fits && rank < plan.ranks; ++rank) {
                fits = GroupStart(rank, cells[rank].size(), sliceBytes + more) <= scratchBytes;
            }
            sliceBytes += fits ? more : 0;
        }
        if (sliceBytes == 0) {
            HCCL_ERROR("the HCCL buffer is too small for the plan; raise HCCL_BUFFSIZE");
            return HCCL_E_NOT_SUPPORT;
        }
        return HCCL_SUCCESS;
    }
};

template <typename T>
HcclResult Store(HcclComm comm, const char *tag, CommEngine engine, const std::vector<T> &items, T *&stored)
{
    const uint64_t bytes = items.size() * sizeof(T);
    void *ctx = nullptr;
    CHK_RET(HcclEngineCtxCreate(comm, tag, engine, bytes, &ctx));
    stored = static_cast<T *>(ctx);
    return HcclEngineCtxCopy(comm, engine, tag, items.data(), bytes, 0);
}

// The plans that were generated for this cluster.
HcclResult SuitedPlans(HcclComm comm, const OpParam &param, std::vector<uint32_t> &suited)
{
    std::string cluster;
    for (const Plan &plan : PLANS) {
        if (plan.cluster[0] != 0 && cluster.empty()) {
            CHK_RET(Cluster(comm, param.rankSize, cluster));
        }
        if (plan.ranks == param.rankSize && (plan.cluster[0] == 0 || cluster == plan.cluster)) {
            suited.push_back(&plan - PLANS);
        }
    }
    if (suited.empty()) {
        HCCL_ERROR("no plan was generated for this cluster of %u ranks; try another topology", param.rankSize);
        return HCCL_E_NOT_SUPPORT;
    }
    return HCCL_SUCCESS;
}

// By how many bytes a call misses the sizes of a plan. A V variant gives its size in elements.
uint64_t Distance(const Plan &plan, const OpParam &param, uint64_t elements)
{
    const uint64_t bytes = (elements > 0 ? elements : param.count * plan.blocks) * ElementBytes(param.dataType);
    return bytes < plan.leastBytes ? plan.leastBytes - bytes : bytes - std::min(bytes, plan.mostBytes);
}
