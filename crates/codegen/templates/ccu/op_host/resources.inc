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

// One plan while it is being set up.
struct Draft {
    const Variant &variant;
    Channels channels;
    Ready ready{};
    Kernel kernels[2]{};
    std::vector<Task> tasks[2]{};

    HcclResult AcquireChannels()
    {
        CHK_RET(LayerOfAll(channels.comm, channels.lowest));
        for (const Values &row : variant.steps) {
            if (IsRemote(row[0] % LAYER)) {
                CHK_RET(channels.Need(Wrap(row[2], variant.plan.ranks), row[0] / LAYER - 1));
            }
        }
        return channels.Acquire();
    }

    void AddStep(const Values &row)
    {
        Step step{};
        step.op = static_cast<Op>(row[0] % LAYER);
        const uint32_t own = channels.rank;
        const uint32_t peer = IsRemote(step.op) ? Wrap(row[2], variant.plan.ranks) : own;
        if (peer != own) {
            step.channel = channels.handles[channels.known.at({peer, row[0] / LAYER - 1})];
        }
        const bool moves = step.op >= WRITE && step.op <= FOLD && step.op != DONE;
        step.number = step.op == LAUNCH ? tasks[row[1]].size() : row[moves ? 11 : 3];
        if (step.op == OFFER || step.op == TAKE) {
            step.src = {uint32_t(row[5]), uint32_t(Wrap(row[6], variant.plan.blocks)), 0, 0};
        } else if (moves) {
            const bool reads = step.op == READ || step.op == READ_REDUCE;
            const bool writes = step.op == WRITE || step.op == WRITE_REDUCE;
            step.length = row[12];
            step.from = Wrap(row[3], variant.plan.grain);
            step.to = step.from + row[4];
            step.src = Locate(variant, reads ? peer : own, step, row[5], row[6], row[9]);
            step.dst = Locate(variant, writes ? peer : own, step, row[7], row[8], row[10]);
        }
        kernels[row[1]].steps.push_back(step);
        if (step.op >= LAUNCH) {
            tasks[row[1]].push_back({step.op, step.number});
        }
        ready.notifies = std::max(ready.notifies, step.op == LOCAL_WAIT ? step.number + 1 : 1);
    }

    void AddSteps(char *scratch)
    {
        ready.notifies = 1;
        for (const Values &row : variant.steps) {
            if (row[0] == BUFFERS) {
                ready.blocks[INPUT] = row[1];
                ready.blocks[OUTPUT] = row[2];
            } else if (row[0] == STAGE) {
                ready.stage = scratch + Locate(variant, channels.rank, Step{}, row[7], row[8], 0).cell;
            } else {
                AddStep(row);
            }
        }
    }

    // Its channels put a kernel on its die. Each round of registrations has the whole quota.
    HcclResult Register()
    {
        CcuInsHandle instance = 0;
        uint32_t instances = 0;
        CHK_RET(HcclCommQueryCcuIns(channels.comm, &instance, &instances));
        CHECK_CCU(HcommCcuKernelRegisterStart(instance));
        CcuResult outcome = CCU_SUCCESS;
        for (size_t side = 0; side < 2 && outcome == CCU_SUCCESS; ++side) {
            const void *arguments[] = {&kernels[side]};
            const void *function = reinterpret_cast<const void *>(CcuKernel);
            if (!kernels[side].steps.empty()) {
                outcome = HcommCcuKernelRegister(instance, 0, TAG, function, arguments, 1, &ready.threads[side].kernel);
            }
        }
        const CcuResult ended = HcommCcuKernelRegisterEnd(instance);
        if (outcome == CCU_E_UNAVAIL || ended == CCU_E_UNAVAIL) {
            HCCL_ERROR("the CCU is full: each plan, root, data type and operator that is called adds its own kernels");
        } else if (outcome == CCU_E_PARA) {
            HCCL_ERROR("the peers may be behind other dies than the plan has them; generate it for this topology");
        }
        CHECK_CCU(outcome);
        CHECK_CCU(ended);
        return HCCL_SUCCESS;
    }

    // A context cannot be empty, so each list gets one more item.
    HcclResult Keep(const std::string &tag, Ready *&kept)
    {
        for (const size_t side : {0, 1}) {
            auto &thread = ready.threads[side];
            const std::string own = tag + "_" + std::to_string(side);
            thread.taskCount = tasks[side].size();
            thread.valueCount = kernels[side].values.size();
            tasks[side].emplace_back();
            kernels[side].values.emplace_back();
            CHK_RET(Store(channels.comm, (own + "_tasks").c_str(), COMM_ENGINE_CCU, tasks[side], thread.tasks));
            CHK_RET(
                Store(channels.comm, (own + "_values").c_str(), COMM_ENGINE_CCU, kernels[side].values, thread.values));
        }
        return Store(channels.comm, tag.c_str(), COMM_ENGINE_CCU, std::vector<Ready>{ready}, kept);
    }
};

// Runs when a communicator first needs a plan for a root, a data type and an operator.
HcclResult SetUp(HcclComm comm, const OpParam &param, const Plan &plan, const std::string &tag, Ready *&kept)
{
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
    Variant variant{plan, param.root, Expand(plan.steps, param.root, param.myRank)};
    CHK_RET(variant.FitSlice(scratchBytes));
    Draft draft{variant, {comm, param.myRank}};
    Ready &ready = draft.ready;
    ready.plan = &plan - PLANS;
    ready.grain = plan.grain;
    ready.sliceBytes = variant.sliceBytes;
    CHECK_CCU(HcommCcuGetMemToken(reinterpret_cast<uint64_t>(scratch), scratchBytes, &ready.scratchToken));
    const bool displaced = Call::IsVaried(plan.collective);
    for (Kernel &kernel : draft.kernels) {
        kernel = {param.dataType, param.reduceType, reinterpret_cast<uint64_t>(scratch), ready.scratchToken, displaced,
            displaced || plan.collective == HCCL_CMD_ALLTOALL};
    }
    CHK_RET(draft.AcquireChannels());
    draft.AddSteps(static_cast<char *>(scratch));
    if (!draft.tasks[1].empty()) {
        CHK_RET(HcclThreadAcquire(comm, COMM_ENGINE_CCU, 1, ready.notifies, &ready.secondThread));
    }
    CHK_RET(draft.Register());
    return draft.Keep(tag, kept);
}

// The first plan for this collective and root that is nearest to the call's size, if there is one.
const Plan *Nearest(const std::vector<uint32_t> &plans, const OpParam &param, uint64_t elements)
{
    const Plan *best = nullptr;
    for (const uint32_t index : plans) {
        const Plan &plan = PLANS[index];
        const bool serves
            = plan.collective == param.opType && param.root >= plan.firstRoot && param.root <= plan.lastRoot;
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
        HCCL_ERROR("this plan cannot reduce %s by %s", TypeName(param.dataType), OpName(param.reduceType));
        return HCCL_E_NOT_SUPPORT;
    }
    // The type and the operator of a reduction are part of its instruction.
    std::string tag = std::string(TAG) + "_" + std::to_string(plan - PLANS) + "_" + std::to_string(param.root);
    if (plan->reduces != Reduces::NOWHERE) {
        tag += "_" + std::to_string(param.dataType) + "_" + std::to_string(param.reduceType);
    }
    void *ctx = nullptr;
    uint64_t ctxBytes = 0;
    Ready *ready = nullptr;
    if (HcclEngineCtxGet(comm, tag.c_str(), COMM_ENGINE_CCU, &ctx, &ctxBytes) == HCCL_SUCCESS) {
        ready = static_cast<Ready *>(ctx);
    } else {
        CHK_RET(SetUp(comm, param, *plan, tag, ready));
    }
    picked = ready;
    return HCCL_SUCCESS;
}
