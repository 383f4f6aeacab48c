// The place of a plan and a root among all of them.
size_t ReadyIndex(const Plan *plan, uint32_t root)
{
    return std::accumulate(PLANS, plan, size_t(root - plan->firstRoot), [](size_t sum, const Plan &earlier) {
        return sum + earlier.lastRoot - earlier.firstRoot + 1;
    });
}

// Lists each plan and root that suits the communicator, with this rank's steps, and notes the channels that they need.
HcclResult ListVariants(const Verdict *verdicts, Channels &channels, std::vector<Variant> &variants)
{
    for (const Plan &plan : PLANS) {
        const bool suits = verdicts[&plan - PLANS].obstacle[0] == 0;
        for (uint32_t root = plan.firstRoot; suits && root <= plan.lastRoot; ++root) {
            variants.push_back({plan, root, Expand(plan.steps, root, channels.cluster.rank)});
            CHK_RET(channels.Need(plan, root));
        }
    }
    return HCCL_SUCCESS;
}
