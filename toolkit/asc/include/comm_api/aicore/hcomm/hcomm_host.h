// The earlier name of asccomm/asccomm_host.h.
#ifndef HCCLANG_ASC_HCOMM_HOST_H
#define HCCLANG_ASC_HCOMM_HOST_H

#include "../asccomm/asccomm_host.h"

namespace AscendC {

using MultiChannelHandle = asc::multi_channel_handle;

inline HcclResult MakeMultiChannelHandle(HcclComm comm, const char *sharedQueueTag, const HcclChannelDesc *descs,
    uint32_t count, MultiChannelHandle *handle)
{
    return asc::make_multi_channel_handle(comm, sharedQueueTag, descs, count, handle);
}

} // namespace AscendC

#endif
