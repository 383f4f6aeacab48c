// One-sided requests on a channel, from a vector core.
#ifndef HCCLANG_ASC_ASCCOMM_H
#define HCCLANG_ASC_ASCCOMM_H

#pragma GCC system_header

#include "../../../../impl/comm_api/requests.h"

namespace asc {

template <CommProtocol protocol = COMM_PROTOCOL_UB_CTP>
class asccomm {
public:
#define HCCLANG_METHODS "vector_methods.inc"
#include "../../../../impl/comm_api/spellings.inc"

private:
    HCCLANG_INLINE static void *Local(GM_ADDR address) { return address; }
    HCCLANG_INLINE static const buf_desc *Local(const buf_desc *segments) { return segments; }

    template <bool commits, const auto &config>
    HCCLANG_INLINE int32_t Send(const char *call, ChannelHandle channel, const impl::Post &post)
    {
        if (!isReady_) {
            HcclangAivTrap(HcclangAivHere(), "posts a request before init has got a workspace of 512 bytes");
        }
        return impl::Send<commits, config>(call, channel, post);
    }

    bool isReady_ = false;
};

} // namespace asc

#endif
