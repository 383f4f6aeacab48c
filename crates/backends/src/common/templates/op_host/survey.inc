// All ranks must serve a call, or none. So this reads only what they share: the call's collective, root, type, operator
// and size, the rank graph, and the job's settings.

// Leaves a call unserved, and says why.
template <typename... Parts> HcclResult Decline(const char *format, Parts... parts)
{
    std::snprintf(hcclangRefusal, sizeof(hcclangRefusal), format, parts...);
    return HCCL_SUCCESS;
}

// Whether the ranks that a plan joins on a layer can lie in groups of that layer's sizes.
bool FitsGroups(const Plan &plan, uint32_t root, int64_t layer, std::vector<uint32_t> room)
{
    std::vector<uint32_t> group(plan.ranks);
    std::iota(group.begin(), group.end(), 0);
    for (uint32_t rank = 0; rank < plan.ranks; ++rank) {
        for (const Values &row : Expand(plan.links, root, rank)) {
            const uint32_t own = group[rank];
            const uint32_t other = group[Wrap(row[2], plan.ranks)];
            if (NamedLayer(row) == layer && other != own) {
                std::replace(group.begin(), group.end(), other, own);
            }
        }
    }
    std::vector<uint32_t> sizes(plan.ranks);
    for (const uint32_t member : group) {
        ++sizes[member];
    }
    std::sort(sizes.rbegin(), sizes.rend());
    for (const uint32_t size : sizes) {
        std::sort(room.begin(), room.end());
        const auto tightest = std::lower_bound(room.begin(), room.end(), size);
        if (tightest == room.end()) {
            return false;
        }
        *tightest -= size;
    }
    return true;
}

// The same for a layer of two groups, where every rank knows the members of both.
bool FitsTwoGroups(const Cluster &cluster, const Plan &plan, uint32_t root, int64_t layer)
{
    const std::set<uint32_t> &own = cluster.members.at(layer);
    for (uint32_t rank = 0; rank < plan.ranks; ++rank) {
        for (const Values &row : Expand(plan.links, root, rank)) {
            if (NamedLayer(row) == layer && own.count(rank) != own.count(Wrap(row[2], plan.ranks))) {
                return false;
            }
        }
    }
    return true;
}

// Where a rank sees only some links, it goes by the groups, and by the kind of link between servers. A link that is
// missing all the same is an error, on the ranks that need it.
const char *ObstacleBetweenServers(const Cluster &cluster, const Plan &plan, uint32_t root)
{
    for (uint32_t layer = 0; plan.layers >> layer != 0; ++layer) {
        if ((plan.layers >> layer & 1) == 0) {
            continue;
        }
        const auto found = cluster.groups.find(layer);
        if (found == cluster.groups.end() || !FitsGroups(plan, root, layer, found->second)
            || (found->second.size() == 2 && !FitsTwoGroups(cluster, plan, root, layer))) {
            return "the plan was made for other servers; generate it for this topology";
        }
    }
    for (uint32_t peer = 0; peer < cluster.ranks; ++peer) {
        if (peer != cluster.rank && !cluster.Links(cluster.common, cluster.rank, peer).empty()) {
            const auto link = cluster.Best(cluster.common, cluster.rank, peer);
{% block check_survey_link %}{% endblock %}
            return link ? nullptr : "the links between the servers carry no channel";
        }
    }
    return nullptr;
}

// Why a plan cannot serve a communicator of as many ranks, or null if it can.
const char *Obstacle(const Cluster &cluster, const Plan &plan, uint64_t scratchBytes, uint64_t &sliceBytes)
{
{% block check_communicator %}{% endblock %}
    if (plan.cluster[0] != 0 && cluster.shape != plan.cluster) {
        return "no plan was generated for this cluster; try another topology";
    }
    for (uint32_t root = plan.firstRoot; root <= plan.lastRoot; ++root) {
        Variant variant{plan, root};
        if (!variant.FitSlice(scratchBytes)) {
            return "the HCCL buffer is too small for the plan; raise HCCL_BUFFSIZE";
        }
        sliceBytes = std::min(sliceBytes, variant.sliceBytes);
        const char *obstacle = cluster.SeesAllLinks() ? nullptr : ObstacleBetweenServers(cluster, plan, root);
        for (uint32_t rank = 0; obstacle == nullptr && cluster.SeesAllLinks() && rank < plan.ranks; ++rank) {
            obstacle = LinkObstacle(cluster, plan, root, rank);
        }
        if (obstacle != nullptr) {
            return obstacle;
        }
    }
    return nullptr;
}

// What a plan can do on a communicator.
struct Verdict {
    char obstacle[96] = {};           // Empty if it can serve.
    uint64_t sliceBytes = UINT64_MAX; // The most of a block that fits in one round, for every root.
};

// Gives a verdict for each plan. It looks at a communicator once.
HcclResult Survey(HcclComm comm, const OpParam &param, Verdict *&verdicts)
{
    constexpr char tag[] = "{{ tag }}_survey";
    if ((verdicts = Stored<Verdict>(comm, tag)) != nullptr) {
        return HCCL_SUCCESS;
    }
    Cluster cluster{comm, param.myRank, param.rankSize};
    CHK_RET(cluster.Read());
{% block scratch_bytes %}
    void *scratch = nullptr;
    uint64_t scratchBytes = 0;
    CHK_RET(HcclGetHcclBuffer(comm, &scratch, &scratchBytes));
{% endblock %}
    std::vector<Verdict> all(std::size(PLANS));
    for (size_t nth = 0; nth < all.size(); ++nth) {
        const char *obstacle = "the plan is for other ranks";
        if (PLANS[nth].ranks == param.rankSize) {
            obstacle = Obstacle(cluster, PLANS[nth], scratchBytes, all[nth].sliceBytes);
        }
        std::snprintf(all[nth].obstacle, sizeof(all[nth].obstacle), "%s", obstacle != nullptr ? obstacle : "");
    }
    return Store(comm, tag, HOST_ENGINE, all, verdicts);
}

bool IsFor(const Plan &plan, const OpParam &param)
{
    return plan.collective == param.opType && plan.ranks == param.rankSize && param.root >= plan.firstRoot
           && param.root <= plan.lastRoot;
}

// By how many bytes a call misses the sizes of a plan. A V variant gives its size in elements.
uint64_t Distance(const Plan &plan, const OpParam &param, uint64_t elements)
{
    const uint64_t bytes = (elements > 0 ? elements : param.count * plan.blocks) * ElementBytes(param.dataType);
    return bytes < plan.leastBytes ? plan.leastBytes - bytes : bytes - std::min(bytes, plan.mostBytes);
}

// Finds the first plan that serves a call, or declines the call.
HcclResult Choose(HcclComm comm, const OpParam &param, uint64_t elements, Verdict *&verdicts, const Plan *&chosen)
{
    // Another chip may not even have a rank graph.
{% block check_chip required %}{% endblock %}
    const char *obstacle = nullptr;
    for (const Plan &plan : PLANS) {
        if (!IsFor(plan, param) || Distance(plan, param, elements) > 0) {
            continue;
        }
        CHK_RET(verdicts == nullptr ? Survey(comm, param, verdicts) : HCCL_SUCCESS);
        obstacle = verdicts[&plan - PLANS].obstacle;
        if (obstacle[0] == 0) {
            chosen = &plan;
            return HCCL_SUCCESS;
        }
    }
    // HCCL would reduce this size in another order, so a plan for other sizes takes it.
    for (const Plan &plan : PLANS) {
        if (obstacle != nullptr && plan.oneTree && IsFor(plan, param) && verdicts[&plan - PLANS].obstacle[0] == 0) {
            chosen = &plan;
            return HCCL_SUCCESS;
        }
    }
    if (obstacle != nullptr) {
        return Decline("%s", obstacle);
    }
    return Decline("no plan was generated for this collective, root and size on %u ranks", param.rankSize);
}

// Whether the plan can do the call's reduction. If not, the call is declined.
bool AcceptsReduction(const Plan &plan, const OpParam &param, bool takesType)
{
    static const char *const determinism = std::getenv("HCCL_DETERMINISTIC");
    const HcclReduceOp op = param.reduceType;
    if (plan.reduces == Reduces::NOWHERE) {
        return true;
    }
    if (!takesType || (op != HCCL_REDUCE_SUM && op != HCCL_REDUCE_MAX && op != HCCL_REDUCE_MIN)) {
        Decline("this plan cannot reduce %s by %s", TypeName(param.dataType), OpName(op));
    } else if (!plan.rankOrder && determinism != nullptr && strcasecmp(determinism, "strict") == 0) {
        Decline("HCCL_DETERMINISTIC is %s, and this plan does not reduce in the order of the ranks", determinism);
    }
    return hcclangRefusal[0] == 0;
}
