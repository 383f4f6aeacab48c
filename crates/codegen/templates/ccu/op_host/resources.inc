constexpr char TAG[] = "{{ tag }}";
constexpr uint32_t CHANNEL_NOTIFIES = 4;

using Ready = AlgResourceCtx;

{% include "op_host/cluster.inc" %}

// A plan that was made without a topology has all its peers on one die, so they are on one layer if they can be.
HcclResult LayerOfAll(HcclComm comm, uint32_t &found)
{
    std::vector<uint32_t> layers;
    CHK_RET(Layers(comm, layers));
    for (const uint32_t layer : layers) {
        uint32_t *sizes = nullptr;
        uint32_t count = 0;
        CHK_RET(HcclRankGraphGetInstSizeListByLayer(comm, layer, &sizes, &count));
        if (count == 1) {
            found = layer;
            break;
        }
    }
    return HCCL_SUCCESS;
}

bool IsRemote(int64_t op)
{
    return op <= READ_REDUCE;
}

// A CCU has no product and no 64-bit types. Its on-chip buffers reduce fewer types than memory does.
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
        case HCCL_DATA_TYPE_UINT8:
        case HCCL_DATA_TYPE_INT16:
        case HCCL_DATA_TYPE_INT32:
        case HCCL_DATA_TYPE_FP16:
        case HCCL_DATA_TYPE_BFP16:
        case HCCL_DATA_TYPE_FP32:
            return true;
        case HCCL_DATA_TYPE_INT8:
            return reduces != Reduces::ON_CHIP || op != HCCL_REDUCE_SUM;
        case HCCL_DATA_TYPE_UINT16:
        case HCCL_DATA_TYPE_UINT32:
            return reduces != Reduces::ON_CHIP;
        default:
            return false;
    }
}

// A cell is as large as the largest round needs, so that a kernel knows where it is.
Place Locate(const Variant &variant, uint32_t rank, const Step &step, int64_t buffer, int64_t block, int64_t offset)
{
    const Plan &plan = variant.plan;
    if (buffer < SCRATCH) {
        return {uint32_t(buffer), uint32_t(Wrap(block, plan.blocks)), 0, step.from};
    }
    const size_t group = buffer - SCRATCH;
    const uint64_t bytes = FractionStart(variant.cells[rank][group][1], plan.grain, variant.sliceBytes);
    return {SCRATCH, 0, variant.GroupStart(rank, group, variant.sliceBytes) + block * bytes, Wrap(offset, plan.grain)};
}

// One variant while its kernels are registered.
struct Draft {
    Ready ready{};
    Queue queues[2]{};
    std::vector<Task> tasks[2]{};
    uint32_t dies[2] = {0, 0};
};

HcclResult AddStep(const Variant &variant, const Values &row, const Channels &channels, uint32_t &parts, Draft &draft)
{
    Step step{};
    step.op = static_cast<Op>(row[0] % LAYER);
    uint32_t peer = channels.rank;
    if (IsRemote(step.op)) {
        peer = Wrap(row[2], variant.plan.ranks);
        const size_t channel = channels.known.at({peer, row[0] / LAYER - 1});
        step.channel = channels.handles[channel];
        CHK_RET(HcclRankGraphGetEndpointInfo(channels.comm, channels.rank, &channels.descs[channel].localEndpoint,
            ENDPOINT_ATTR_DIE_ID, sizeof(uint32_t), &draft.dies[row[1]]));
    }
    const bool moves = step.op >= WRITE && step.op <= FOLD && step.op != DONE;
    step.number = step.op == LAUNCH ? parts++ : row[moves ? 11 : 3];
    if (moves || step.op == OFFER || step.op == TAKE) {
        const bool reads = step.op == READ || step.op == READ_REDUCE || step.op == TAKE;
        const bool writes = step.op == WRITE || step.op == WRITE_REDUCE;
        step.length = row[12];
        step.from = Wrap(row[3], variant.plan.grain);
        step.to = step.from + row[4];
        step.src = Locate(variant, reads ? peer : channels.rank, step, row[5], row[6], row[9]);
        step.dst = Locate(variant, writes ? peer : channels.rank, step, row[7], row[8], row[10]);
    }
    draft.queues[row[1]].steps.push_back(step);
    if (step.op >= LAUNCH) {
        draft.tasks[row[1]].push_back({step.op, step.number});
    }
    return HCCL_SUCCESS;
}

HcclResult MakeDraft(const Variant &variant, const Channels &channels, char *scratch, uint32_t &parts, Draft &draft)
{
    Ready &ready = draft.ready;
    ready.plan = &variant.plan - PLANS;
    ready.root = variant.root;
    ready.grain = variant.plan.grain;
    ready.sliceBytes = variant.sliceBytes;
    for (Queue &queue : draft.queues) {
        queue.displaced = Call::IsVaried(variant.plan.collective);
        queue.blockwise = queue.displaced || variant.plan.collective == HCCL_CMD_ALLTOALL;
    }
    for (const Values &row : variant.steps) {
        if (row[0] == BUFFERS) {
            ready.blocks[INPUT] = row[1];
            ready.blocks[OUTPUT] = row[2];
        } else if (row[0] == STAGE) {
            ready.stage = scratch + Locate(variant, channels.rank, Step{}, row[7], row[8], 0).cell;
        } else {
            CHK_RET(AddStep(variant, row, channels, parts, draft));
        }
    }
    return HCCL_SUCCESS;
}

// Each thread's steps go to the kernel of its die. Where a rank has all its ports on one die, that gets both kernels.
HcclResult Register(HcclComm comm, const Kernel &blank, std::vector<Draft> &drafts)
{
    Kernel kernels[] = {blank, blank};
    const auto kernelOf = [](const Draft &draft, size_t side) { return (draft.dies[0] + side) % 2; };
    for (Draft &draft : drafts) {
        for (const size_t side : {0, 1}) {
            if (!draft.queues[side].steps.empty()) {
                kernels[kernelOf(draft, side)].queues.push_back(&draft.queues[side]);
            }
        }
    }
    CcuInsHandle instance = 0;
    uint32_t instances = 0;
    CHK_RET(HcclCommQueryCcuIns(comm, &instance, &instances));
    CHECK_CCU(HcommCcuKernelRegisterStart(instance));
    CcuKernelHandle handles[] = {0, 0};
    CcuResult outcome = CCU_SUCCESS;
    for (uint32_t die = 0; die < 2 && outcome == CCU_SUCCESS; ++die) {
        const void *arguments[] = {&kernels[die]};
        const void *function = reinterpret_cast<const void *>(CcuKernel);
        if (!kernels[die].queues.empty()) {
            outcome = HcommCcuKernelRegister(instance, die, TAG, function, arguments, 1, &handles[die]);
        }
    }
    const CcuResult ended = HcommCcuKernelRegisterEnd(instance);
    if (outcome == CCU_E_UNAVAIL || ended == CCU_E_UNAVAIL) {
        HCCL_ERROR("the CCU quota of this communicator is spent: each data type and operator takes its own kernels");
    } else if (outcome == CCU_E_PARA) {
        HCCL_ERROR("the plan's peers may be behind other dies than it was made for; generate it for this topology");
    }
    CHECK_CCU(outcome);
    CHECK_CCU(ended);
    for (Draft &draft : drafts) {
        for (const size_t side : {0, 1}) {
            draft.ready.threads[side].kernel = handles[kernelOf(draft, side)];
        }
    }
    return HCCL_SUCCESS;
}

HcclResult Keep(HcclComm comm, const std::string &tag, std::vector<Draft> &drafts)
{
    std::vector<Task> tasks(1); // A context cannot be empty.
    std::vector<Value> values(1);
    for (const Draft &draft : drafts) {
        for (const size_t side : {0, 1}) {
            tasks.insert(tasks.end() - 1, draft.tasks[side].begin(), draft.tasks[side].end());
            values.insert(values.end() - 1, draft.queues[side].values.begin(), draft.queues[side].values.end());
        }
    }
    Task *task = nullptr;
    Value *value = nullptr;
    CHK_RET(Store(comm, (tag + "_tasks").c_str(), COMM_ENGINE_CCU, tasks, task));
    CHK_RET(Store(comm, (tag + "_values").c_str(), COMM_ENGINE_CCU, values, value));
    std::vector<Ready> all;
    for (Draft &draft : drafts) {
        for (const size_t side : {0, 1}) {
            auto &thread = draft.ready.threads[side];
            thread = {thread.kernel, task, draft.tasks[side].size(), value, draft.queues[side].values.size()};
            task += thread.taskCount;
            value += thread.valueCount;
        }
        all.push_back(draft.ready);
    }
    Ready *kept = nullptr;
    return Store(comm, tag.c_str(), COMM_ENGINE_CCU, all, kept);
}

// Acquires what the plans need, and registers those that reduce if `like` does, or else those that do not.
HcclResult SetUp(
    HcclComm comm, const OpParam &param, const std::vector<uint32_t> &plans, const Plan &like, const std::string &tag)
{
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
    std::vector<Variant> variants;
    for (const uint32_t plan : plans) {
        CHK_RET(AddVariants(PLANS[plan], param.myRank, scratchBytes, variants));
    }
    Channels channels{comm, param.myRank};
    CHK_RET(LayerOfAll(comm, channels.lowest));
    uint32_t notifies = 0;
    for (const Variant &variant : variants) {
        for (const Values &row : variant.steps) {
            if (IsRemote(row[0] % LAYER)) {
                CHK_RET(channels.Need(Wrap(row[2], param.rankSize), row[0] / LAYER - 1));
            }
            notifies = std::max<uint32_t>(notifies, row[0] == LOCAL_WAIT ? row[3] + 1 : 0);
        }
    }
    CHK_RET(channels.Acquire());
    ThreadHandle secondThread = 0;
    if (notifies > 0) {
        CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_CCU, 1, notifies, &secondThread));
    }
    Kernel blank{param.dataType, param.reduceType, reinterpret_cast<uint64_t>(scratch), 0};
    CHECK_CCU(HcommCcuGetMemToken(blank.scratch, scratchBytes, &blank.scratchToken));

    std::vector<Draft> drafts;
    uint32_t parts = 0;
    for (const Variant &variant : variants) {
        const Reduces reduces = variant.plan.reduces;
        if ((reduces == Reduces::NOWHERE) == (like.reduces == Reduces::NOWHERE) && CanReduce(param, reduces)) {
            Draft &draft = drafts.emplace_back();
            draft.ready.scratchToken = blank.scratchToken;
            draft.ready.notifies = std::max<uint32_t>(notifies, 1);
            draft.ready.secondThread = secondThread;
            CHK_RET(MakeDraft(variant, channels, static_cast<char *>(scratch), parts, draft));
        }
    }
    CHK_RET(Register(comm, blank, drafts));
    return Keep(comm, tag, drafts);
}

// The first plan for this collective and root that is nearest to the call's size, if there is one.
const Plan *Nearest(const std::vector<uint32_t> &plans, const OpParam &param, uint64_t elements)
{
    const Plan *best = nullptr;
    for (const uint32_t index : plans) {
        const Plan &plan = PLANS[index];
        const bool serves = plan.collective == param.opType && param.root >= plan.firstRoot && param.root <= plan.lastRoot;
        if (serves && (best == nullptr || Distance(plan, param, elements) < Distance(*best, param, elements))) {
            best = &plan;
        }
    }
    return best;
}

// A peer has one channel, so the first call's plan fixes the wiring of a communicator. Later calls choose among the
// plans of that wiring. The context has the wiring, then the plans that suit the cluster.
HcclResult WiredPlans(HcclComm comm, const OpParam &param, uint64_t elements, std::vector<uint32_t> &wired)
{
    void *ctx = nullptr;
    uint64_t ctxBytes = 0;
    std::vector<uint32_t> suited;
    if (HcclEngineCtxGet(comm, TAG, COMM_ENGINE_CCU, &ctx, &ctxBytes) == HCCL_SUCCESS) {
        suited.assign(static_cast<uint32_t *>(ctx) + 1, static_cast<uint32_t *>(ctx) + ctxBytes / sizeof(uint32_t));
    } else {
        ctx = nullptr;
        CHK_RET(SuitedPlans(comm, param, suited));
    }
    const Plan *meant = Nearest(suited, param, elements);
    if (meant == nullptr || Distance(*meant, param, elements) > 0) {
        HCCL_ERROR("no plan was generated for this collective, root and size on this cluster");
        return HCCL_E_NOT_SUPPORT;
    }
    uint32_t *wiring = static_cast<uint32_t *>(ctx);
    if (wiring == nullptr) {
        std::vector<uint32_t> words{meant->wiring};
        words.insert(words.end(), suited.begin(), suited.end());
        CHK_RET(Store(comm, TAG, COMM_ENGINE_CCU, words, wiring));
    }
    std::copy_if(suited.begin(), suited.end(), std::back_inserter(wired), [&](uint32_t plan) {
        return PLANS[plan].wiring == *wiring;
    });
    return HCCL_SUCCESS;
}

// Picks the plan from what every rank knows alike, never from the pointers.
HcclResult Pick(HcclComm comm, const OpParam &param, uint64_t elements, const Ready *&picked)
{
    std::vector<uint32_t> wired;
    CHK_RET(WiredPlans(comm, param, elements, wired));
    const Plan *plan = Nearest(wired, param, elements);
    if (plan == nullptr) {
        HCCL_ERROR("this call needs other channels than the communicator's first; use another communicator");
        return HCCL_E_NOT_SUPPORT;
    }
    if (!CanReduce(param, plan->reduces)) {
        HCCL_ERROR("this plan cannot reduce data type %d by operator %d", param.dataType, param.reduceType);
        return HCCL_E_NOT_SUPPORT;
    }
    // The type and the operator of a reduction are part of its instruction.
    std::string tag = std::string(TAG) + "_kernels";
    if (plan->reduces != Reduces::NOWHERE) {
        tag += "_" + std::to_string(param.dataType) + "_" + std::to_string(param.reduceType);
    }
    void *ctx = nullptr;
    uint64_t ctxBytes = 0;
    if (HcclEngineCtxGet(comm, tag.c_str(), COMM_ENGINE_CCU, &ctx, &ctxBytes) != HCCL_SUCCESS) {
        CHK_RET(SetUp(comm, param, wired, *plan, tag));
        CHK_RET(HcclEngineCtxGet(comm, tag.c_str(), COMM_ENGINE_CCU, &ctx, &ctxBytes));
    }
    const Ready *first = static_cast<const Ready *>(ctx);
    picked = std::find_if(first, first + ctxBytes / sizeof(Ready), [&](const Ready &ready) {
        return &PLANS[ready.plan] == plan && ready.root == param.root;
    });
    return HCCL_SUCCESS;
}
