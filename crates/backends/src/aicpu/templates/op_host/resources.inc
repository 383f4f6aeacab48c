// What the host keeps for each plan and root. It is blank for a plan that does not suit the communicator.
struct Ready {
    uint32_t plan;
    uint32_t blocks[2]; // Of this rank's input and output.
    ThreadHandle thread;
    aclrtStream otherStream; // The kernel's, unless it takes the caller's.
    AlgResourceCtx *onDevice;
{% if varied %}
    const uint32_t *relayed; // The entries of an AlltoAllVC's matrix that this rank neither sends nor receives,
    uint32_t relayedCount;   // but handles.
{% endif %}
};

{% include "op_host/variants.inc" %}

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
    const uint32_t rank = channels.cluster.rank;
    step.peer = rank;
    char *remote = nullptr;
    if (IsRemote(step.op)) {
        step.peer = Wrap(row[2], variant.plan.ranks);
        step.through = channels.Of(row).handle;
        remote = channels.Of(row).scratch;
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
    step.src = Locate(variant, reads ? step.peer : rank, reads ? remote : own, row[5], row[6], row[9]);
    step.dst = Locate(variant, writes ? step.peer : rank, writes ? remote : own, row[7], row[8], row[10]);
    step.blocks = row[11] + 1;
    step.length = row[12];
    return step;
}

{% if symmetric %}
// Moves the data of a representative's transfer to where this rank's is.
void MoveData(const Variant &variant, const Shift &shift, const Values &row, uint32_t rank, Step &step)
{
    const uint64_t from = step.from;
    step.from = shift.Slice(from, row[4]);
    step.to = step.from + row[4];
    const auto move = [&](Place &place, int64_t buffer, bool isRemote) {
        if (buffer < SCRATCH) {
            const HcclCMDType named = buffer == INPUT ? HCCL_CMD_REDUCE_SCATTER : HCCL_CMD_ALLGATHER;
            const bool turns = variant.plan.collective == named || variant.plan.collective == HCCL_CMD_ALLTOALL;
            place.block = shift.Rotate(place.block, step.blocks, turns ? Shift::ALL_AXES : 0);
            return;
        }
        const Values &cells = variant.cells[isRemote ? step.peer : rank][buffer - SCRATCH];
        place.block = shift.Rotate(place.block, step.blocks, cells[4]);
        place.offset = cells[3] == 0 ? place.offset : step.from - shift.Slice(from - place.offset, cells[3]);
    };
    move(step.src, row[5], step.op == READ || step.op == READ_REDUCE);
    move(step.dst, row[7], step.op == WRITE || step.op == WRITE_REDUCE);
}

{% endif %}
// Queue 0 of a plan is the first thread.
HcclResult AcquireThreads(HcclComm comm, const std::vector<Variant> &variants, std::vector<ThreadHandle> &threads)
{
    std::vector<uint32_t> notifies{1};
    for (const Variant &variant : variants) {
        for (const Values &row : variant.steps) {
            notifies.resize(std::max<size_t>(notifies.size(), row[1] + 1), 1);
            if (row[0] == LOCAL_WAIT) {
                notifies[row[1]] = std::max<uint32_t>(notifies[row[1]], row[3] + 1);
            }
        }
    }
    threads.resize(notifies.size());
    // An A2 or A3 makes new threads for each request. A 950 gives the same ones again, with more notifies if need be.
    for (size_t nth = 0; nth < (ThisChip() == Chip::ASCEND_950 ? 1 : threads.size()); ++nth) {
        CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, 1, notifies[nth], &threads[nth]));
    }
    if (ThisChip() == Chip::ASCEND_950 && threads.size() > 1) {
        const uint32_t most = *std::max_element(notifies.begin() + 1, notifies.end());
        CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_AICPU_TS, threads.size(), most, threads.data()));
    }
    return HCCL_SUCCESS;
}

{% if not in_template %}
// On a 950, HCCL shares the threads, and launches its kernels ahead of the caller's work on a stream of their own. A
// kernel that took the caller's stream would enqueue its tasks behind those of HCCL's next call.
HcclResult KernelStream(HcclComm comm, aclrtStream &stream)
{
    if (ThisChip() != Chip::ASCEND_950) {
        return HCCL_SUCCESS;
    }
    ThreadHandle thread = 0;
    CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_CPU_TS, 1, 1, &thread));
    const HcclResult result = HcclThreadResGetInfo(comm, thread, THREAD_RES_TYPE_STREAM, sizeof(stream), &stream);
    return result == HCCL_E_NOT_SUPPORT ? HCCL_SUCCESS : result;
}

{% endif %}
{% if varied %}
// A kernel's arguments have no room for an AlltoAllVC's whole matrix. So its steps find their lengths among the rank's
// own counts, or else among the few entries that are passed.
HcclResult ListRelayed(const Cluster &cluster, std::vector<Step> &steps, Ready &ready)
{
    const uint32_t ranks = cluster.ranks;
    std::vector<uint32_t> relayed;
    for (Step &step : steps) {
        const uint32_t entry = step.length - 2 * ranks;
        if (step.op >= COPY && entry / ranks == cluster.rank) {
            step.length = entry % ranks;
        } else if (step.op >= COPY && entry % ranks == cluster.rank) {
            step.length = ranks + entry / ranks;
        } else if (step.op >= COPY) {
            relayed.push_back(entry);
        }
    }
    std::sort(relayed.begin(), relayed.end());
    relayed.erase(std::unique(relayed.begin(), relayed.end()), relayed.end());
    for (Step &step : steps) {
        if (step.length >= 2 * ranks) {
            const auto found = std::lower_bound(relayed.begin(), relayed.end(), step.length - 2 * ranks);
            step.length = 2 * ranks + (found - relayed.begin());
        }
    }
    uint32_t *kept = nullptr;
    const std::string tag = std::string(TAG) + "_relayed_" + std::to_string(ready.plan);
    CHK_RET(relayed.empty() ? HCCL_SUCCESS : Store(cluster.comm, tag.c_str(), HOST_ENGINE, relayed, kept));
    ready.relayed = kept;
    ready.relayedCount = relayed.size();
    return HCCL_SUCCESS;
}

// Moves those entries to the front of the matrix, and gives the bytes of the kernel's argument.
size_t PackSizes(OpParam &param, const Ready &ready)
{
    const size_t own = Call::IsVaried(param.opType) ? 4 * param.rankSize : 0;
    for (uint32_t nth = 0; nth < ready.relayedCount; ++nth) {
        uint64_t *matrix = reinterpret_cast<uint64_t *>(&param + 1) + own;
        matrix[nth] = matrix[ready.relayed[nth]];
    }
    return sizeof(OpParam) + (own + ready.relayedCount) * sizeof(uint64_t);
}

{% endif %}
void CountBlocks(const Step &step, Ready &ready)
{
    for (const Place &place : {step.src, step.dst}) {
        if (step.op >= COPY && place.buffer < SCRATCH) {
            ready.blocks[place.buffer] = std::max(ready.blocks[place.buffer], place.block + step.blocks);
        }
    }
    ready.blocks[INPUT] = std::max<uint32_t>(ready.blocks[INPUT], step.op == MERGE);
}

// Runs at the first call that a communicator's operator serves. All plans then share one set of threads and channels.
HcclResult SetUp(HcclComm comm, const OpParam &param, const Verdict *verdicts, Ready *&kept)
{
    Cluster cluster{comm, param.myRank, param.rankSize};
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(cluster.Read());
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
    std::vector<Variant> variants;
    Channels channels{cluster};
    CHK_RET(ListVariants(verdicts, channels, variants));
    for (Variant &variant : variants) {
        variant.FitSlice(scratchBytes);
    }
    std::vector<ThreadHandle> threads;
    aclrtStream otherStream = nullptr;
    CHK_RET(AcquireThreads(comm, variants, threads));
{% if not in_template %}
    CHK_RET(KernelStream(comm, otherStream));
{% endif %}
    CHK_RET(channels.Acquire(scratchBytes));

    std::vector<Step> allSteps(1); // A context cannot be empty.
    std::vector<AlgResourceCtx> contexts;
    std::vector<Ready> all(ReadyIndex(&variants.back().plan, variants.back().root) + 1);
    for (const Variant &variant : variants) {
        Ready &ready = all[ReadyIndex(&variant.plan, variant.root)];
        ready.plan = &variant.plan - PLANS;
        ready.thread = threads[0];
        ready.otherStream = otherStream;
        std::vector<Step> steps;
{% if symmetric %}
        const Shift shift(variant.plan.steps, cluster.rank);
{% endif %}
        for (const Values &row : variant.steps) {
            steps.push_back(Resolve(variant, row, threads.data(), channels, static_cast<char *>(scratch)));
{% if symmetric %}
            if (steps.back().op >= COPY) {
                MoveData(variant, shift, row, cluster.rank, steps.back());
            }
{% endif %}
            CountBlocks(steps.back(), ready);
        }
        AlgResourceCtx &context = contexts.emplace_back();
        context.aicpuThread = threads[0];
        context.stepCount = steps.size();
        context.grain = variant.plan.grain;
        context.sliceBytes = variant.sliceBytes;
        context.timeout = Timeout();
        CHK_RET(HcclGetCommName(comm, context.commName));
{% if varied %}
        context.pairwise = variant.plan.collective == HCCL_CMD_ALLTOALLV;
        CHK_RET(variant.plan.collective == HCCL_CMD_ALLTOALLVC ? ListRelayed(cluster, steps, ready) : HCCL_SUCCESS);
{% endif %}
        allSteps.insert(allSteps.end(), steps.begin(), steps.end());
    }

    Step *next = nullptr;
    CHK_RET(Store(comm, "{{ tag }}_steps", COMM_ENGINE_AICPU_TS, allSteps, next));
    for (AlgResourceCtx &context : contexts) {
        context.steps = next + 1;
        next += context.stepCount;
    }
    AlgResourceCtx *onDevice = nullptr;
    CHK_RET(Store(comm, TAG, COMM_ENGINE_AICPU_TS, contexts, onDevice));
    for (const Variant &variant : variants) {
        all[ReadyIndex(&variant.plan, variant.root)].onDevice = onDevice++;
    }
    return Store(comm, TAG, HOST_ENGINE, all, kept);
}

// The primitives have no 64-bit types. Only transfers between Ascend 950s reduce unsigned types.
bool TakesType(HcclDataType type, Reduces reduces)
{
    switch (type) {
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
            return reduces == Reduces::REMOTELY && ThisChip() == Chip::ASCEND_950;
        default:
            return false;
    }
}

// Picks the plan for a call, or declines the call.
HcclResult Pick(HcclComm comm, const OpParam &param, uint64_t elements, const Ready *&picked)
{
    Verdict *verdicts = nullptr;
    const Plan *plan = nullptr;
    CHK_RET(Choose(comm, param, elements, verdicts, plan));
    if (plan == nullptr || !AcceptsReduction(*plan, param, TakesType(param.dataType, plan->reduces))) {
        return HCCL_SUCCESS;
    }
    Ready *all = Stored<Ready>(comm, TAG);
    CHK_RET(all == nullptr ? SetUp(comm, param, verdicts, all) : HCCL_SUCCESS);
    picked = all + ReadyIndex(plan, param.root);
    return HCCL_SUCCESS;
}
