constexpr char TAG[] = "{{ tag }}";
constexpr char STEPS_TAG[] = "{{ tag }}_steps";
// The operators of a communicator share its channels, and the first to ask fixes their notifies. So ask for all.
constexpr uint32_t CHANNEL_NOTIFIES = {{ channel_notifies }};

// What the host keeps for each plan and root that suit a communicator.
struct Ready {
    uint32_t plan;
    uint32_t root;
    uint32_t blocks[2]; // Of this rank's input and output.
    ThreadHandle thread;
    AlgResourceCtx *onDevice;
};

bool IsAscend950()
{
    const char *chip = aclrtGetSocName();
    return chip != nullptr && std::strstr(chip, "Ascend950") != nullptr;
}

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
    std::vector<char *> scratch{};

    // A layer below 0 means the lowest that has a link.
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
            if ((wanted >= 0 && layer != wanted)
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

    HcclResult Acquire(uint64_t ownBytes)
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
        handles.resize(sorted.size());
        if (!sorted.empty()) {
            CHK_RET(HcclChannelAcquire(comm, COMM_ENGINE_AICPU_TS, sorted.data(), sorted.size(), handles.data()));
        }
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
    void FitSlice(uint64_t scratchBytes)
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
    }

    Place Locate(uint32_t rank, char *scratch, int64_t buffer, int64_t block, int64_t offset) const
    {
        if (buffer < SCRATCH) {
            return {uint32_t(buffer), uint32_t(Wrap(block, plan.blocks)), nullptr, 0, 0};
        }
        const size_t group = buffer - SCRATCH;
        char *start = scratch + GroupStart(rank, group, sliceBytes);
        return {SCRATCH, uint32_t(block), start, uint64_t(cells[rank][group][1]), Wrap(offset, plan.grain)};
    }
};

bool IsRemote(int64_t op)
{
    return op == RECORD || op == WAIT || (op >= WRITE && op <= READ_REDUCE);
}

Step Resolve(
    const Variant &variant, const Values &row, const ThreadHandle *threads, const Channels &channels, char *own)
{
    Step step{};
    step.op = static_cast<Op>(row[0] % LAYER);
    step.thread = threads[row[1]];
    step.peer = channels.rank;
    char *remote = nullptr;
    if (IsRemote(step.op)) {
        step.peer = Wrap(row[2], variant.plan.ranks);
        const size_t channel = channels.known.at({step.peer, row[0] / LAYER - 1});
        step.through = channels.handles[channel];
        remote = channels.scratch[channel];
    } else if (step.op == LOCAL_RECORD) {
        step.through = threads[row[2]];
    }
    if (step.op < COPY) {
        step.notify = row[3];
        return step;
    }
    step.from = Wrap(row[3], variant.plan.grain);
    step.to = step.from + row[4];
    const bool reads = step.op == READ || step.op == READ_REDUCE;
    const bool writes = step.op == WRITE || step.op == WRITE_REDUCE;
    step.src = variant.Locate(reads ? step.peer : channels.rank, reads ? remote : own, row[5], row[6], row[9]);
    step.dst = variant.Locate(writes ? step.peer : channels.rank, writes ? remote : own, row[7], row[8], row[10]);
    step.blocks = row[11] + 1;
    step.length = row[12];
    return step;
}

// Queue 0 of a plan is the first thread. It needs far more notifies than the others, so it is acquired alone.
HcclResult AcquireThreads(HcclComm comm, const std::vector<Variant> &variants, std::vector<ThreadHandle> &threads)
{
    uint32_t count = 1;
    uint32_t notifies[2] = {1, 1};
    for (const Variant &variant : variants) {
        for (const Values &row : variant.steps) {
            count = std::max<uint32_t>(count, row[1] + 1);
            if (row[0] == LOCAL_WAIT) {
                notifies[row[1] > 0] = std::max<uint32_t>(notifies[row[1] > 0], row[3] + 1);
            }
        }
    }
    ThreadHandle first = 0;
    threads.resize(count);
    CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1, notifies[0], &first));
    if (count > 1) {
        CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, count, notifies[1], threads.data()));
    }
    threads[0] = first;
    return HCCL_SUCCESS;
}

template <typename T>
HcclResult Store(HcclComm comm, const char *tag, CommEngine engine, const std::vector<T> &items, T *&stored)
{
    const uint64_t bytes = items.size() * sizeof(T);
    void *ctx = nullptr;
    CHK_RET(HcclEngineCtxCreate(comm, tag, engine, bytes, &ctx));
    stored = static_cast<T *>(ctx);
    return HcclEngineCtxCopy(comm, engine, tag, items.data(), bytes, 0);
}

HcclResult SuitedVariants(HcclComm comm, const OpParam &param, uint64_t scratchBytes, std::vector<Variant> &variants)
{
    std::string cluster;
    for (const Plan &plan : PLANS) {
        if (plan.cluster[0] != 0 && cluster.empty()) {
            CHK_RET(Cluster(comm, param.rankSize, cluster));
        }
        const bool suits = plan.ranks == param.rankSize && (plan.cluster[0] == 0 || cluster == plan.cluster);
        for (uint32_t root = plan.firstRoot; suits && root <= plan.lastRoot; ++root) {
            variants.push_back({plan, root, Expand(plan.steps, root, param.myRank)});
            variants.back().FitSlice(scratchBytes);
            if (variants.back().sliceBytes == 0) {
                HCCL_ERROR("the HCCL buffer is too small for the plan; raise HCCL_BUFFSIZE");
                return HCCL_E_NOT_SUPPORT;
            }
        }
    }
    if (variants.empty()) {
        HCCL_ERROR("no plan was generated for this cluster of %u ranks %s", param.rankSize, cluster.c_str());
        return HCCL_E_NOT_SUPPORT;
    }
    return HCCL_SUCCESS;
}

// Runs once for each communicator. All plans then share one set of threads and channels.
HcclResult SetUp(HcclComm comm, const OpParam &param)
{
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
    std::vector<Variant> variants;
    CHK_RET(SuitedVariants(comm, param, scratchBytes, variants));
    Channels channels{comm, param.myRank};
    for (const Variant &variant : variants) {
        for (const Values &row : variant.steps) {
            if (IsRemote(row[0] % LAYER)) {
                CHK_RET(channels.Need(Wrap(row[2], param.rankSize), row[0] / LAYER - 1));
            }
        }
    }
    std::vector<ThreadHandle> threads;
    CHK_RET(AcquireThreads(comm, variants, threads));
    CHK_RET(channels.Acquire(scratchBytes));

    std::vector<Step> steps(1); // A context cannot be empty.
    std::vector<AlgResourceCtx> contexts(variants.size());
    std::vector<Ready> ready(variants.size());
    for (size_t nth = 0; nth < variants.size(); ++nth) {
        const Variant &variant = variants[nth];
        AlgResourceCtx &context = contexts[nth];
        ready[nth] = {uint32_t(&variant.plan - PLANS), variant.root, {0, 0}, threads[0], nullptr};
        context.aicpuThread = threads[0];
        context.stepCount = variant.steps.size();
        context.grain = variant.plan.grain;
        context.sliceBytes = variant.sliceBytes;
{% if varied %}
        context.pairwise = variant.plan.collective == HCCL_CMD_ALLTOALLV;
{% endif %}
        CHK_RET(IsAscend950() ? HCCL_SUCCESS : HcclGetCommName(comm, context.lockName));
        for (const Values &row : variant.steps) {
            const Step step = Resolve(variant, row, threads.data(), channels, static_cast<char *>(scratch));
            for (const Place &place : {step.src, step.dst}) {
                if (step.op >= COPY && place.buffer < SCRATCH) {
                    uint32_t &blocks = ready[nth].blocks[place.buffer];
                    blocks = std::max(blocks, place.block + step.blocks);
                }
            }
            ready[nth].blocks[INPUT] = std::max<uint32_t>(ready[nth].blocks[INPUT], step.op == MERGE);
            steps.push_back(step);
        }
    }

    Step *next = nullptr;
    CHK_RET(Store(comm, STEPS_TAG, COMM_ENGINE_AICPU_TS, steps, next));
    for (AlgResourceCtx &context : contexts) {
        context.steps = next + 1;
        next += context.stepCount;
    }
    AlgResourceCtx *onDevice = nullptr;
    CHK_RET(Store(comm, TAG, COMM_ENGINE_AICPU_TS, contexts, onDevice));
    for (Ready &one : ready) {
        one.onDevice = onDevice++;
    }
    Ready *kept = nullptr;
    return Store(comm, TAG, COMM_ENGINE_CPU_TS, ready, kept);
}
