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

{% include "op_host/cluster.inc" %}

bool IsAscend950()
{
    const char *chip = aclrtGetSocName();
    return chip != nullptr && std::strstr(chip, "Ascend950") != nullptr;
}

Place Locate(const Variant &variant, uint32_t rank, char *scratch, int64_t buffer, int64_t block, int64_t offset)
{
    if (buffer < SCRATCH) {
        return {uint32_t(buffer), uint32_t(Wrap(block, variant.plan.blocks)), nullptr, 0, 0};
    }
    const size_t group = buffer - SCRATCH;
    char *start = scratch + variant.GroupStart(rank, group, variant.sliceBytes);
    return {SCRATCH, uint32_t(block), start, uint64_t(variant.cells[rank][group][1]), Wrap(offset, variant.plan.grain)};
}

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
    step.src = Locate(variant, reads ? step.peer : channels.rank, reads ? remote : own, row[5], row[6], row[9]);
    step.dst = Locate(variant, writes ? step.peer : channels.rank, writes ? remote : own, row[7], row[8], row[10]);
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

// Runs once for each communicator. All plans then share one set of threads and channels.
HcclResult SetUp(HcclComm comm, const OpParam &param)
{
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
    std::vector<uint32_t> suited;
    std::vector<Variant> variants;
    CHK_RET(SuitedPlans(comm, param, suited));
    for (const uint32_t index : suited) {
        const Plan &plan = PLANS[index];
        for (uint32_t root = plan.firstRoot; root <= plan.lastRoot; ++root) {
            variants.push_back({plan, root, Expand(plan.steps, root, param.myRank)});
            CHK_RET(variants.back().FitSlice(scratchBytes));
        }
    }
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

// The primitives have no product and no 64-bit types. Only transfers between Ascend 950s reduce unsigned types.
bool CanReduce(const OpParam &param, Reduces reduces)
{
    if (reduces == Reduces::NOWHERE) {
        return true;
    }
    const HcclReduceOp op = param.reduceType;
    if (op != HCCL_REDUCE_SUM && op != HCCL_REDUCE_MAX && op != HCCL_REDUCE_MIN) {
        return false;
    }
    switch (param.dataType) {
        case HCCL_DATA_TYPE_INT8:
        case HCCL_DATA_TYPE_INT16:
        case HCCL_DATA_TYPE_INT32:
        case HCCL_DATA_TYPE_FP16:
        case HCCL_DATA_TYPE_BFP16:
        case HCCL_DATA_TYPE_FP32:
            return true;
        case HCCL_DATA_TYPE_UINT8:
        case HCCL_DATA_TYPE_UINT16:
        case HCCL_DATA_TYPE_UINT32:
            return reduces == Reduces::REMOTELY && IsAscend950();
        default:
            return false;
    }
}

// Picks the plan from what every rank knows alike, never from the pointers.
HcclResult Pick(HcclComm comm, const OpParam &param, uint64_t elements, const Ready *&picked)
{
    void *ctx = nullptr;
    uint64_t ctxBytes = 0;
    if (HcclEngineCtxGet(comm, TAG, COMM_ENGINE_CPU_TS, &ctx, &ctxBytes) != HCCL_SUCCESS) {
        CHK_RET(SetUp(comm, param));
        CHK_RET(HcclEngineCtxGet(comm, TAG, COMM_ENGINE_CPU_TS, &ctx, &ctxBytes));
    }
    const Ready *first = static_cast<const Ready *>(ctx);
    for (picked = first; picked != first + ctxBytes / sizeof(Ready); ++picked) {
        const Plan &plan = PLANS[picked->plan];
        if (plan.collective != param.opType || picked->root != param.root || Distance(plan, param, elements) > 0) {
            continue;
        }
        if (!CanReduce(param, plan.reduces)) {
            HCCL_ERROR("this plan cannot reduce %s by %s", TypeName(param.dataType), OpName(param.reduceType));
            return HCCL_E_NOT_SUPPORT;
        }
        return HCCL_SUCCESS;
    }
    HCCL_ERROR("no plan was generated for this collective, root and size on this cluster");
    return HCCL_E_NOT_SUPPORT;
}
