{% block link_rules %}{% endblock %}
// Why a rank cannot have the channels that a plan lists for it, or null if it can.
const char *LinkObstacle(const Cluster &cluster, const Plan &plan, uint32_t root, uint32_t rank)
{
    std::map<std::pair<uint32_t, uint32_t>, int64_t> numbers;
    for (const Values &row : Expand(plan.links, root, rank)) {
        const auto link = cluster.Find(rank, row);
        if (!link) {
            return "the plan needs a link that the cluster lacks, or that carries no channel";
        }
{% block check_link %}{% endblock %}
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
{% block channel_fields %}{% endblock %}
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

    HcclResult Acquire({% block acquire_parameters %}{% endblock %})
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
{% block describe %}{% endblock %}
        }
        std::vector<ChannelHandle> handles(descs.size());
        if (!descs.empty()) {
            const CommEngine engine = COMM_ENGINE_{% block engine required %}{% endblock %};
            CHK_RET(HcclChannelAcquire(cluster.comm, engine, descs.data(), descs.size(), handles.data()));
        }
        const ChannelHandle *next = handles.data();
        for (auto &entry : all) {
            entry.second.handle = *next++;
{% block after_acquire %}{% endblock %}
        }
        return HCCL_SUCCESS;
    }
};
