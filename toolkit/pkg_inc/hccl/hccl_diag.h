/* Notes for CANN's profiler. The toolkit has none, so it checks the arguments and keeps nothing. */
#ifndef HCCL_DIAG_H
#define HCCL_DIAG_H

#include <hccl/hccl_types.h>
#include <hcomm/hcomm_res_defs.h>

#include "base.h"

HCCLANG_BEGIN_C

HCCLANG_LENGTH(HCOMM_ALG_TAG_LENGTH, 288);

struct HcclDfxOpInfo {
    CommAbiHeader header;
    uint64_t beginTime HCCLANG_DEFAULT(0);
    uint64_t endTime HCCLANG_DEFAULT(0);
    uint32_t opMode HCCLANG_DEFAULT(0);
    uint32_t opType HCCLANG_DEFAULT(0);
    uint32_t reduceOp HCCLANG_DEFAULT(0);
    uint32_t dataType HCCLANG_DEFAULT(0);
    uint32_t outputType HCCLANG_DEFAULT(0);
    uint64_t dataCount HCCLANG_DEFAULT(0);
    uint32_t root HCCLANG_DEFAULT(~0U);
    char algTag[HCOMM_ALG_TAG_LENGTH];
    CommEngine engine HCCLANG_DEFAULT(COMM_ENGINE_RESERVED);
    uint64_t cpuTsThread HCCLANG_DEFAULT(0);
    uint32_t cpuWaitAicpuNotifyIdx HCCLANG_DEFAULT(~0U);
    uint32_t cpuWaitAicpuNotifyId HCCLANG_DEFAULT(~0U);
    uint64_t inputMemAddr HCCLANG_DEFAULT(0);
    uint64_t inputMemSize HCCLANG_DEFAULT(0);
    uint64_t outputMemAddr HCCLANG_DEFAULT(0);
    uint64_t outputMemSize HCCLANG_DEFAULT(0);
    int8_t reserve[96];
};

HcclResult HcclDfxRegOpInfoByCommId(char *commId, void *hcclDfxOpInfo);
HcclResult HcclProfilingReportOp(HcclComm comm, uint64_t beginTime);
HcclResult HcclReportAicpuKernel(HcclComm comm, uint64_t beginTime, char *kernelName);
HcclResult HcclReportAivKernel(HcclComm comm, uint64_t beginTime);
/* Nanoseconds. */
uint64_t HcommGetProfilingSysCycleTime(void);

HCCLANG_END_C

#endif
