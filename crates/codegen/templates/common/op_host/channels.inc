{% if not ccu %}
// With more queue pairs than one, a record may overtake the write before it.
bool HasOneQueuePair()
{
    const char *pairs = std::getenv("HCCL_RDMA_QPS_PER_CONNECTION");
    const char *ports = std::getenv("HCCL_RDMA_QP_PORT_CONFIG_PATH");
    return (pairs == nullptr || std::atoi(pairs) <= 1) && (ports == nullptr || ports[0] == 0);
}

const char *RoceObstacle(const Plan &plan, int64_t layer)
{
    if (layer < 0 || (plan.roceLayers >> layer & 1) == 0) {
        return "the plan was not compiled for RoCE; generate it for this topology";
    }
    return HasOneQueuePair() ? nullptr : "an HCCL_RDMA_QP variable asks for several queue pairs";
}

{% endif %}
// Why a rank cannot have the channels that a plan lists for it, or null if it can.
const char *LinkObstacle(const Cluster &cluster, const Plan &plan, uint32_t root, uint32_t rank)
{
    std::map<std::pair<uint32_t, uint32_t>, int64_t> numbers;
    for (const Values &row : Expand(plan.links, root, rank)) {
        const auto link = cluster.Find(rank, row);
        if (!link) {
            return "the plan needs a link that the cluster lacks, or that carries no channel";
        }
{% if not ccu %}
        if (const char *obstacle = link->IsRoce() && row[3] != 0 ? RoceObstacle(plan, NamedLayer(row)) : nullptr) {
            return obstacle;
        }
{% endif %}
        if (numbers.insert({std::make_pair(Wrap(row[2], plan.ranks), link->Key()), row[1]}).first->second != row[1]) {
            return "the plan needs two channels to a peer, where this chip has one";
        }
    }
    return nullptr;
}

// This rank's channels. Both ends ask for those between them in one order.
struct Channels {
    using Key = std::pair<uint32_t, uint32_t>;
    struct Channel {
        CommLink ends;
        ChannelHandle handle = 0;
{% if not ccu %}
        char *scratch = nullptr;
{% endif %}
    };

    const Cluster &cluster;
    std::map<Key, Channel> all{};                        // By peer and Link::Key().
    std::map<std::pair<uint32_t, int64_t>, Key> named{}; // By peer and NamedLayer().

    HcclResult Need(const Plan &plan, uint32_t root)
    {
        if (const char *obstacle = LinkObstacle(cluster, plan, root, cluster.rank)) {
            HCCL_ERROR("rank %u: %s", cluster.rank, obstacle);
            return HCCL_E_NOT_SUPPORT;
        }
        for (const Values &row : Expand(plan.links, root, cluster.rank)) {
            const Link link = *cluster.Find(cluster.rank, row);
            const Key key{Wrap(row[2], plan.ranks), link.Key()};
            named[{key.first, NamedLayer(row)}] = key;
            all.insert({key, Channel{link.ends}});
        }
        return HCCL_SUCCESS;
    }

    const Channel &Of(const Values &row) const
    {
        return all.at(named.at({Wrap(row[2], cluster.ranks), NamedLayer(row)}));
    }

    HcclResult Acquire({{ "uint64_t ownBytes" if not ccu }})
    {
        std::vector<HcclChannelDesc> descs;
        for (const auto &[key, channel] : all) {
            HcclChannelDesc &desc = descs.emplace_back();
            CHK_RET(HcclChannelDescInit(&desc, 1));
            desc.remoteRank = key.first;
            const bool isHccs = ThisChip() == Chip::A2_OR_A3 && key.second == 0;
            desc.channelProtocol = isHccs ? COMM_PROTOCOL_HCCS : channel.ends.linkAttr.linkProtocol;
            desc.localEndpoint = channel.ends.srcEndpointDesc;
            desc.remoteEndpoint = channel.ends.dstEndpointDesc;
            desc.notifyNum = CHANNEL_NOTIFIES;
        }
        std::vector<ChannelHandle> handles(descs.size());
        if (!descs.empty()) {
            const CommEngine engine = COMM_ENGINE_{{ "CCU" if ccu else "AICPU_TS" }};
            CHK_RET(HcclChannelAcquire(cluster.comm, engine, descs.data(), descs.size(), handles.data()));
        }
        const ChannelHandle *next = handles.data();
        for (auto &entry : all) {
            entry.second.handle = *next++;
{% if not ccu %}
            void *buffer = nullptr;
            uint64_t bytes = 0;
            CHK_RET(HcclChannelGetHcclBuffer(cluster.comm, entry.second.handle, &buffer, &bytes));
            if (bytes < ownBytes) {
                HCCL_ERROR("the HCCL buffers of the ranks differ in size");
                return HCCL_E_NOT_SUPPORT;
            }
            entry.second.scratch = static_cast<char *>(buffer);
{% endif %}
        }
        return HCCL_SUCCESS;
    }
};
