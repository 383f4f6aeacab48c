// The host's call for channels that share one send queue.
#ifndef HCCLANG_ASC_ASCCOMM_HOST_H
#define HCCLANG_ASC_ASCCOMM_HOST_H

#pragma GCC system_header

#include <hccl/hccl_res.h>

namespace asc {

using multi_channel_handle = uint64_t;

// Acquires the channels, which need the same local endpoint. The communicator owns the handle.
HcclResult make_multi_channel_handle(HcclComm comm, const char *sharedQueueTag, const HcclChannelDesc *descs,
    uint32_t count, multi_channel_handle *handle) __asm__("HcclangMakeMultiChannel");

inline HcclResult asccomm_make_multi_channel_handle(HcclComm comm, const char *sharedQueueTag,
    const HcclChannelDesc *descs, uint32_t count, multi_channel_handle *handle)
{
    return make_multi_channel_handle(comm, sharedQueueTag, descs, count, handle);
}

// Not emulated, like the endpoints that they are for: each fails, and says so.
HcommResult make_multi_channel_handle(EndpointHandle endpoint, void *descs, uint32_t count,
    multi_channel_handle *handle) HCCLANG_UNSERVED(make_multi_channel_handle);
HcommResult destroy_multi_channel_handle(multi_channel_handle handle) HCCLANG_UNSERVED(destroy_multi_channel_handle);

} // namespace asc

#endif
