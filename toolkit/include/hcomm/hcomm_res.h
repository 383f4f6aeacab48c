/* Resources outside any communicator. Only memory is emulated; for the rest use hccl/hccl_res.h. */
#ifndef HCOMM_RES_H
#define HCOMM_RES_H

#include "hcomm_channel.h"

HCCLANG_BEGIN_C

/* Device memory, for symmetric windows. */
HcommResult HcommMemAlloc(void **ptr, size_t size);
HcommResult HcommMemFree(void *ptr);

/* Not emulated: each fails, and says so. */
HcommResult HcommEndpointCreate(const EndpointDesc *endpoint, EndpointHandle *endpointHandle)
    HCCLANG_UNSERVED(HcommEndpointCreate);
HcommResult HcommEndpointDestroy(EndpointHandle endpointHandle) HCCLANG_UNSERVED(HcommEndpointDestroy);
HcommResult HcommMemReg(EndpointHandle endpointHandle, const char *memTag, const CommMem *mem,
    HcommMemHandle *memHandle) HCCLANG_UNSERVED(HcommMemReg);
HcommResult HcommMemUnreg(EndpointHandle endpointHandle, HcommMemHandle memHandle) HCCLANG_UNSERVED(HcommMemUnreg);
HcommResult HcommThreadAlloc(CommEngine engine, uint32_t threadNum, const uint32_t *notifyNumPerThread,
    ThreadHandle *threads) HCCLANG_UNSERVED(HcommThreadAlloc);
HcommResult HcommThreadFree(const ThreadHandle *threads, uint32_t threadNum) HCCLANG_UNSERVED(HcommThreadFree);

HCCLANG_END_C

#endif
