// In microseconds. The device counts from 1 to 254 of its own intervals.
uint64_t KernelTimeout()
{
    static const uint64_t timeout = [] {
        const uint64_t wanted = Timeout() > 0 ? Timeout() * uint64_t(1000000) : UINT64_MAX;
        uint64_t interval = 0;
        const bool isKnown = aclrtGetOpTimeOutInterval(&interval) == ACL_SUCCESS && interval > 0;
        return std::min<uint64_t>(isKnown ? std::clamp(wanted, interval, 254 * interval) : wanted, UINT32_MAX);
    }();
    return timeout;
}

HcclResult LaunchOnce(const Ready &ready, Launch &launch, aclrtStream stream)
{
    aclrtLaunchKernelAttr attributes[3] = {};
    attributes[0].id = ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE;
    attributes[0].value.schemMode = 1; // All blocks run at the same time.
    attributes[1].id = ACL_RT_LAUNCH_KERNEL_ATTR_TIMEOUT_US;
    attributes[1].value.timeoutUs.timeoutLow = KernelTimeout();
    attributes[2].id = ACL_RT_LAUNCH_KERNEL_ATTR_ENGINE_TYPE;
    attributes[2].value.engineType = ACL_RT_ENGINE_TYPE_AIV;
    aclrtLaunchKernelCfg config{attributes, std::size(attributes)};
    ACLCHECK(aclrtLaunchKernelWithHostArgs(
        ready.kernel, launch.blocks * launch.lanes, stream, &config, &launch, sizeof(launch), nullptr, 0));
    return HCCL_SUCCESS;
}

uint64_t Rounds(uint64_t bytes, uint64_t mostBytes)
{
    return std::max<uint64_t>(1, (bytes + mostBytes - 1) / mostBytes);
}

{% if varied %}
// Both ranks of a pair know what the pair exchanges, so both find the same lanes and turns.
void SetPairs(const Call &call, const Ready &ready, Launch &launch)
{
    launch.turnBytes = ready.layouts[ready.mostLanes - 1].sliceBytes;
    for (uint32_t block = 0; block < launch.blocks; ++block) {
        const uint32_t partner = ready.partners[block];
        const uint64_t bytes = std::max(call.Bytes(partner), call.Bytes(call.param.rankSize + partner));
        launch.pairLanes[block] = ready.Lanes(bytes);
        launch.pairTurns[block] = Rounds(bytes, launch.pairLanes[block] * launch.turnBytes);
    }
}

void SetSizes(const Call &call, const Ready &ready, uint64_t round, uint64_t rounds, Launch &launch)
{
    const uint32_t ranks = launch.ranks = call.param.rankSize;
    for (const uint32_t buffer : {INPUT, OUTPUT}) {
        for (uint32_t block = 0; block < ready.blocks[buffer]; ++block) {
            const uint64_t before = FractionStart(round, rounds, call.Bytes(buffer * ranks + block));
            launch.sizes[buffer * ranks + block] = reinterpret_cast<uint64_t>(call.Block(buffer, block)) + before;
        }
    }
    for (uint32_t nth = 0; nth < ready.lengthCount; ++nth) {
        const uint64_t bytes = call.Bytes(ready.lengths[nth]);
        launch.sizes[2 * ranks + nth] = FractionStart(round + 1, rounds, bytes) - FractionStart(round, rounds, bytes);
    }
}

{% endif %}
// Each launch works on one slice of every block.
HcclResult LaunchAll(const Call &call, const Ready &ready, aclrtStream stream)
{
    const Plan &plan = PLANS[ready.plan];
    const bool isPairwise = plan.collective == HCCL_CMD_ALLTOALLV;
    const auto &steps = ready.steps[plan.inPlace && call.InPlace()];
    Launch launch{};
    launch.blockBytes = call.param.count * call.element;
    launch.lanes = ready.Lanes(launch.blockBytes);
    // The ranks of an AlltoAllV may differ in their lanes, but not in where those lie.
    const uint32_t shares = isPairwise ? ready.mostLanes : launch.lanes;
    launch.context = ready.context;
    launch.steps = ready.tables + steps.start;
    launch.groups = ready.tables + ready.layouts[shares - 1].start;
    launch.grain = plan.grain;
    launch.laneScratch = LaneShare(plan, BANK_BYTES, shares);
    launch.laneFlags = FLAG_BANK_BYTES / 2 / shares / CELL_BYTES * CELL_BYTES;
    launch.blocks = steps.blocks;
    launch.dataType = plan.reduces == Reduces::NOWHERE ? HCCL_DATA_TYPE_INT8 : call.param.dataType;
    launch.reduction = call.param.reduceType;
{% if accumulates %}
    launch.isWide = plan.isWide;
{% endif %}
    std::copy_n(steps.firsts, std::size(steps.firsts), launch.firstSteps);
{% if varied %}
    if (isPairwise) {
        SetPairs(call, ready, launch);
    }
{% endif %}
    const uint64_t rounds = isPairwise ? 1 : Rounds(launch.blockBytes, shares * ready.layouts[shares - 1].sliceBytes);
    for (uint64_t round = 0; round < rounds; ++round) {
        const uint64_t before = FractionStart(round, rounds, launch.blockBytes);
        launch.buffers[INPUT] = reinterpret_cast<uint64_t>(call.param.inputPtr) + before;
        launch.buffers[OUTPUT] = reinterpret_cast<uint64_t>(call.param.outputPtr) + before;
        launch.sliceBytes = FractionStart(round + 1, rounds, launch.blockBytes) - before;
{% if varied %}
        if (call.Sizes() != nullptr) {
            SetSizes(call, ready, round, rounds, launch);
        }
{% endif %}
        CHK_RET(LaunchOnce(ready, launch, stream));
    }
    return HCCL_SUCCESS;
}
