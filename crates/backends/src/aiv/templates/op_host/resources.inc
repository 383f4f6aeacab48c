// What the host keeps for each plan and root. It is blank for a plan that does not suit the communicator.
struct Ready {
    uint32_t plan;
    uint32_t blocks[2]; // Of this rank's input and output.
    aclrtFuncHandle kernel;
    uint64_t context;
    uint32_t busiest; // The most blocks that any rank has in a lane.
    uint32_t mostLanes;
    uint64_t laneBytes;
    uint64_t tables; // In device memory. The starts below count from here.
    struct {
        uint64_t start;
        uint32_t blocks;
        uint32_t firsts[BLOCKS + 1];
    } steps[2]; // For calls out of place, and in place.
    struct {
        uint64_t start; // Of the groups.
        uint64_t sliceBytes; // The most of each block that fits in one lane.
    } layouts[BLOCKS];       // For one lane, two, and so on.
{% if varied %}
    uint32_t lengthCount;
    uint32_t lengths[{{ sizes }}]; // The counts of the call that the steps use.
    uint32_t partners[BLOCKS];     // In an AlltoAllV, the rank that each block serves.
{% endif %}

    uint32_t Lanes(uint64_t blockBytes) const
    {
        uint32_t lanes = 1;
        while (lanes < mostLanes && (lanes + 1) * lanes * laneBytes <= blockBytes) {
            ++lanes;
        }
        return lanes;
    }
};

{% include "op_host/variants.inc" %}

// An AlltoAllV's turns alternate between the halves of a bank.
uint64_t LaneShare(const Plan &plan, uint64_t bankBytes, uint32_t lanes)
{
    return bankBytes / (plan.collective == HCCL_CMD_ALLTOALLV ? 2 : 1) / lanes / ALIGNMENT * ALIGNMENT;
}

template <typename T> uint64_t Append(std::vector<char> &tables, const std::vector<T> &items)
{
    const char *bytes = reinterpret_cast<const char *>(items.data());
    tables.insert(tables.end(), bytes, bytes + items.size() * sizeof(T));
    return tables.size() - items.size() * sizeof(T);
}

// Turns the rows of one plan and root into the kernel's tables.
struct Resolver {
    const Variant &variant;
    const Channels &channels;
    Ready &ready;
    std::vector<char> &tables;
    const uint32_t rank = channels.cluster.rank;

    // The groups of scratch that the steps use, each as its owner's context, that rank, and its number there.
    std::vector<std::array<uint64_t, 3>> groups{};
    std::vector<uint32_t> lengths{};

    template <typename T> static uint32_t Number(std::vector<T> &known, const T &item)
    {
        const uint32_t number = std::find(known.begin(), known.end(), item) - known.begin();
        known.resize(std::max<size_t>(known.size(), number + 1), item);
        return number;
    }

    uint32_t Owner(const Values &row, bool isRemote) const
    {
        return isRemote ? Wrap(row[2], variant.plan.ranks) : rank;
    }

    uint64_t Context(const Values &row, bool isRemote) const
    {
        return Owner(row, isRemote) == rank ? ready.context : channels.Of(row).context;
    }

    Place Locate(const Values &row, bool isRemote, int64_t buffer, int64_t block, int64_t offset)
    {
        if (buffer < SCRATCH) {
            const Place place{uint32_t(buffer), uint32_t(Wrap(block, variant.plan.blocks)), 0};
            ready.blocks[buffer] = std::max<uint32_t>(ready.blocks[buffer], place.block + row[11] + 1);
            return place;
        }
        const std::array<uint64_t, 3> group{Context(row, isRemote), Owner(row, isRemote), uint64_t(buffer - SCRATCH)};
        return {SCRATCH + Number(groups, group), uint32_t(block), Wrap(offset, variant.plan.grain)};
    }

    Step Flag(const Values &row) const
    {
        Step step{};
        step.op = row[0] == RECORD || row[0] == GUARD_RECORD ? RECORD : WAIT;
        // Guards are in the second half of the bank, which only an AlltoAllV uses otherwise.
        const uint64_t start = FLAGS_START + (row[0] >= GUARD_RECORD ? FLAG_BANK_BYTES / 2 : 0);
        step.cell = Context(row, row[0] == RECORD) + start + row[3] * CELL_BYTES;
        return step;
    }

    Step Transfer(const Values &row)
    {
        const int64_t op = row[0] % LAYER;
        Step step{};
        step.op = op <= FOLD ? Op(op) : op == WRITE_REDUCE || op == READ_REDUCE ? REDUCE : COPY;
        step.length = Number(lengths, uint32_t(row[12]));
        step.from = Wrap(row[3], variant.plan.grain);
        step.to = step.from + row[4];
        step.blocks = row[11] + 1;
        step.sources = 1;
        step.src = Locate(row, op == READ || op == READ_REDUCE, row[5], row[6], row[9]);
        step.dst = Locate(row, op == WRITE || op == WRITE_REDUCE, row[7], row[8], row[10]);
        return step;
    }

    void AddSteps(bool inPlace)
    {
        auto &own = ready.steps[inPlace];
        std::vector<Step> steps;
        std::optional<Step> stage;
        own.blocks = 1; // Even a rank with no steps counts the launch.
        for (const Values &row : variant.steps) {
            const bool isGuard = row[0] == GUARD_RECORD || row[0] == GUARD_WAIT;
            if (row[0] == LAUNCH || (!inPlace && (isGuard || row[0] == STAGE))) {
                continue;
            }
            for (; own.blocks <= row[1]; ++own.blocks) {
                own.firsts[own.blocks] = steps.size();
            }
            Step step = isGuard || row[0] == RECORD || row[0] == WAIT ? Flag(row) : Transfer(row);
            for (Place *place : {&step.src, &step.dst}) {
                const uint32_t nth = stage ? place->block - stage->src.block : 0;
                if (stage && step.op >= COPY && place->buffer == INPUT && nth < stage->blocks) {
                    *place = {stage->dst.buffer, stage->dst.block + nth, step.from};
                }
            }
            step.sources += !steps.empty() && steps.back().op == SOURCE ? steps.back().sources : 0;
            stage = row[0] == STAGE ? step : stage;
            steps.push_back(step);
{% if varied %}
            ready.partners[row[1]] = step.op >= COPY ? row[12] % variant.plan.ranks : ready.partners[row[1]];
{% endif %}
        }
        own.firsts[own.blocks] = steps.size();
        own.start = Append(tables, steps);
    }

    void AddLayout(uint32_t lanes)
    {
        const Plan &plan = variant.plan;
        const uint64_t widening = plan.isWide ? 2 : 1;
        Variant fitted{plan, variant.root};
        fitted.FitSlice(LaneShare(plan, BANK_BYTES, lanes) / widening);
        // The kernel multiplies a slice by the grain, in 64 bits.
        const uint64_t slice = std::min(fitted.sliceBytes, (uint64_t(1) << 62) / plan.grain / ALIGNMENT * ALIGNMENT);
        std::vector<Group> placed;
        for (const auto &[context, owner, group] : groups) {
            const uint64_t cellBytes = FractionStart(fitted.cells[owner][group][1], plan.grain, slice);
            const uint64_t start = fitted.GroupStart(owner, group, slice);
            placed.push_back({context + SCRATCH_START + widening * start, widening * cellBytes});
        }
        ready.layouts[lanes - 1] = {Append(tables, placed), slice};
    }

    void AddAll()
    {
        ready.busiest = variant.steps[0][1];
        ready.mostLanes = variant.steps[0][2];
        ready.laneBytes = variant.steps[0][3];
        AddSteps(false);
        AddSteps(true);
        for (uint32_t lanes = 1; lanes <= ready.mostLanes; ++lanes) {
            AddLayout(lanes);
        }
{% if varied %}
        ready.lengthCount = Call::IsVaried(variant.plan.collective) ? lengths.size() : 0;
        std::copy_n(lengths.begin(), ready.lengthCount, ready.lengths);
{% endif %}
    }
};

HcclResult LoadKernel(aclrtFuncHandle &kernel)
{
    const bool is950 = ThisChip() == Chip::ASCEND_950;
    const char *start = is950 ? aivKernel310 : aivKernel220;
    aclrtBinaryLoadOption lazy{};
    lazy.type = ACL_RT_BINARY_LOAD_OPT_LAZY_LOAD;
    lazy.value.isLazyLoad = 1;
    aclrtBinaryLoadOptions options{&lazy, 1};
    aclrtBinHandle binary = nullptr;
    ACLCHECK(aclrtBinaryLoadFromData(start, (is950 ? aivKernel310End : aivKernel220End) - start, &options, &binary));
    ACLCHECK(aclrtBinaryGetFunction(binary, "{{ tag }}_kernel", &kernel));
    return HCCL_SUCCESS;
}

// While a graph is being captured, the runtime refuses to copy or set memory unless the thread asks for this mode.
struct RelaxedCapture {
    aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
    const bool isSet = aclmdlRICaptureThreadExchangeMode(&mode) == ACL_SUCCESS;

    ~RelaxedCapture()
    {
        if (isSet) {
            aclmdlRICaptureThreadExchangeMode(&mode);
        }
    }
};

// Runs at the first call that a communicator's operator serves. All plans then share one context and its channels.
HcclResult SetUp(HcclComm comm, const OpParam &param, const Verdict *verdicts, Ready *&kept)
{
    const RelaxedCapture relaxed;
    Cluster cluster{comm, param.myRank, param.rankSize};
    CHK_RET(cluster.Read());
    std::vector<Variant> variants;
    Channels channels{cluster};
    CHK_RET(ListVariants(verdicts, channels, variants));

    // The flags are zero before any peer can learn where they are.
    aclrtFuncHandle kernel = nullptr;
    void *context = nullptr;
    HcclMemHandle registered = nullptr;
    CHK_RET(LoadKernel(kernel));
    CHK_RET(HcclEngineCtxCreate(comm, TAG, COMM_ENGINE_AIV, CONTEXT_BYTES, &context));
    ACLCHECK(aclrtMemset(context, CONTEXT_BYTES, 0, SCRATCH_START));
    const CommMem memory{COMM_MEM_TYPE_DEVICE, context, CONTEXT_BYTES};
    CHK_RET(HcclCommMemReg(comm, TAG, &memory, &registered));
    CHK_RET(channels.Acquire(registered));

    std::vector<Ready> all(ReadyIndex(&variants.back().plan, variants.back().root) + 1);
    std::vector<char> tables(sizeof(uint64_t)); // A context cannot be empty.
    for (const Variant &variant : variants) {
        Ready &ready = all[ReadyIndex(&variant.plan, variant.root)];
        ready.plan = &variant.plan - PLANS;
        ready.kernel = kernel;
        ready.context = reinterpret_cast<uint64_t>(context);
        Resolver{variant, channels, ready, tables}.AddAll();
    }
    void *stored = nullptr;
    CHK_RET(HcclEngineCtxCreate(comm, "{{ tag }}_tables", COMM_ENGINE_AIV, tables.size(), &stored));
    ACLCHECK(aclrtMemcpy(stored, tables.size(), tables.data(), tables.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    for (Ready &ready : all) {
        ready.tables = reinterpret_cast<uint64_t>(stored);
    }
    return Store(comm, TAG, HOST_ENGINE, all, kept);
}

bool TakesType(HcclDataType type)
{
    return type == HCCL_DATA_TYPE_INT8 || type == HCCL_DATA_TYPE_INT16 || type == HCCL_DATA_TYPE_INT32
           || type == HCCL_DATA_TYPE_FP16 || type == HCCL_DATA_TYPE_BFP16 || type == HCCL_DATA_TYPE_FP32;
}

// Picks the plan for a call, or declines the call.
HcclResult Pick(HcclComm comm, const OpParam &param, uint64_t elements, const Ready *&picked)
{
    Verdict *verdicts = nullptr;
    const Plan *plan = nullptr;
    CHK_RET(Choose(comm, param, elements, verdicts, plan));
    if (plan == nullptr || !AcceptsReduction(*plan, param, TakesType(param.dataType))) {
        return HCCL_SUCCESS;
    }
    Ready *all = Stored<Ready>(comm, TAG);
    CHK_RET(all == nullptr ? SetUp(comm, param, verdicts, all) : HCCL_SUCCESS);
    const Ready &ready = all[ReadyIndex(plan, param.root)];
    // With more blocks than cores, some would never start. A rank of an AlltoAllV knows only its own lanes.
    const bool isPairwise = param.opType == HCCL_CMD_ALLTOALLV;
    const uint32_t lanes = isPairwise ? ready.mostLanes : ready.Lanes(param.count * ElementBytes(param.dataType));
    uint32_t needed = ready.busiest * lanes;
    // HCCL reduces in another order, so it takes all sizes of a batch-invariant collective, or none.
    for (const Plan &other : PLANS) {
        if (plan->oneTree && IsFor(other, param)) {
            const Ready &rival = all[ReadyIndex(&other, param.root)];
            needed = std::max(needed, rival.busiest * rival.mostLanes);
        }
    }
    uint32_t cores = 0;
    ACLCHECK(aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &cores));
    if (needed > cores) {
        return Decline("the call needs %u vector cores, and the job is limited to %u", needed, cores);
    }
    picked = &ready;
    return HCCL_SUCCESS;
}
