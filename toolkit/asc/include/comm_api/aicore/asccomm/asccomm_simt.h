// One-sided requests on a channel, from one lane of a SIMT function.
#ifndef HCCLANG_ASC_ASCCOMM_SIMT_H
#define HCCLANG_ASC_ASCCOMM_SIMT_H

#pragma GCC system_header

#include "../../../../impl/comm_api/requests.h"

namespace asc::simt {

template <CommProtocol protocol = COMM_PROTOCOL_UB_CTP>
class asccomm {
public:
#define HCCLANG_METHODS "simt_methods.inc"
#include "../../../../impl/comm_api/spellings.inc"
};

// The start of a registered buffer. Buffer 0 is the HCCL buffer.
#define HCCLANG_BUFFER(name, isRemote)                                                                \
    HCCLANG_INLINE uint8_t *name(ChannelHandle channel, uint32_t index)                               \
    {                                                                                                 \
        return static_cast<uint8_t *>(HcclangCommBuffer(HcclangAivHere(), channel, index, isRemote)); \
    }

HCCLANG_BUFFER(get_local_buffer_addr, 0)
HCCLANG_BUFFER(get_remote_buffer_addr, 1)
HCCLANG_BUFFER(asccomm_local_buffer_addr, 0)
HCCLANG_BUFFER(asccomm_remote_buffer_addr, 1)
HCCLANG_BUFFER(LocalBufferAddr, 0)
HCCLANG_BUFFER(RemoteBufferAddr, 1)

#undef HCCLANG_BUFFER

} // namespace asc::simt

#endif
