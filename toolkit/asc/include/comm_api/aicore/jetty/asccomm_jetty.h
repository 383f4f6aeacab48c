// Writes on a send queue, with the peer as an argument. A table of jetties is an array of channel handles.
#ifndef HCCLANG_ASC_ASCCOMM_JETTY_H
#define HCCLANG_ASC_ASCCOMM_JETTY_H

#pragma GCC system_header

#include "../../../../impl/comm_api/requests.h"

namespace asc {

// Room in UB for what the hardware needs. It is not used here.
struct asccomm_jetty_peer_info {
    uint64_t reserved[6];
};

struct asccomm_jetty_info {
    uint64_t reserved[10];
};

struct asccomm_peer {
    HCCLANG_INLINE asccomm_peer(asccomm_jetty_peer_info *info, GM_ADDR table, uint32_t index)
        : peer_info(info), channel(reinterpret_cast<ChannelHandle *>(table)[index])
    {}

    asccomm_jetty_peer_info *peer_info;
    bool valid = true;
    ChannelHandle channel;
};

class asccomm_jetty {
public:
    static constexpr uint32_t num_write_wqebbs = 1;
    static constexpr uint32_t num_write_with_notify_wqebbs = 2;
    static constexpr uint32_t num_max_sqe_bytes = 2 * impl::BLOCK_BYTES;

    HCCLANG_INLINE asccomm_jetty(asccomm_jetty_info *, uint8_t *, GM_ADDR table, uint32_t index)
        : channel_(reinterpret_cast<ChannelHandle *>(table)[index])
    {}

#define HCCLANG_METHODS "jetty_methods.inc"
#define HCCLANG_NAME(plain, old) asccomm_jetty_##plain
#include "../../../../impl/comm_api/jetty_methods.inc"
#undef HCCLANG_NAME
#include "../../../../impl/comm_api/spellings.inc"

private:
    template <bool commits>
    HCCLANG_INLINE int32_t Send(const char *call, const asccomm_peer &peer, const impl::Post &post)
    {
        HcclangCommRequireShared(HcclangAivHere(), channel_, peer.channel);
        return impl::Send<commits, ASCCOMM_DEFAULT_CFG>(call, peer.channel, post);
    }

    ChannelHandle channel_;
};

} // namespace asc

#endif
