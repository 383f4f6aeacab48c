/* Communicators. */
#ifndef HCCL_COMM_H_
#define HCCL_COMM_H_

#include "../acl/acl.h"
#include "hccl_launch.h"
#include "hccl_res.h"
#include "hccl_types.h"

#ifndef HCOMM_WEAK_SYMBOL
#define HCOMM_WEAK_SYMBOL __attribute__((weak))
#endif

HCCLANG_BEGIN_C

/* Set a device first. Every rank makes the same call, from a thread or a process of its own. */
HcclResult HcclGetRootInfo(HcclRootInfo *rootInfo) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank, HcclComm *comm) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank,
    const HcclCommConfig *config, HcclComm *comm) HCOMM_WEAK_SYMBOL;
/* clusterInfo is the path of a rank table. It gives the shape; its addresses are never contacted. */
HcclResult HcclCommInitClusterInfo(const char *clusterInfo, uint32_t rank, HcclComm *comm) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommInitClusterInfoConfig(const char *clusterInfo, uint32_t rank, HcclCommConfig *config,
    HcclComm *comm) HCOMM_WEAK_SYMBOL;
/* Called by the members alone. */
HcclResult HcclCreateSubCommConfig(HcclComm *comm, uint32_t rankNum, uint32_t *rankIds, uint64_t subCommId,
    uint32_t subCommRankId, HcclCommConfig *config, HcclComm *subComm) HCOMM_WEAK_SYMBOL;
/* Called once: comms[i] is rank i, on devices[i]. */
HcclResult HcclCommInitAll(uint32_t ndev, int32_t *devices, HcclComm *comms) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommDestroy(HcclComm comm) HCOMM_WEAK_SYMBOL;

HcclResult HcclGetRankId(HcclComm comm, uint32_t *rank) HCOMM_WEAK_SYMBOL;
HcclResult HcclGetRankSize(HcclComm comm, uint32_t *rankSize) HCOMM_WEAK_SYMBOL;
/* commName holds COMM_NAME_MAX_LENGTH bytes. */
HcclResult HcclGetCommName(HcclComm comm, char *commName) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommGetHandleWithName(const char *commName, HcclComm *comm);
HcclResult HcclCommGetStatus(const char *commId, HcclCommStatus *status);
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *asyncError) HCOMM_WEAK_SYMBOL;
const char *HcclGetErrorString(HcclResult code) HCOMM_WEAK_SYMBOL;
uint32_t HcclGetCommConfigCapability(void) HCOMM_WEAK_SYMBOL;
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue) HCOMM_WEAK_SYMBOL;
HcclResult HcclGetConfig(HcclConfig config, HcclConfigValue *configValue) HCOMM_WEAK_SYMBOL;
HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) HCOMM_WEAK_SYMBOL;

typedef enum {
    HCCL_OP_EXPANSION_MODE_INVALID = -1,
    HCCL_OP_EXPANSION_MODE_AI_CPU = 0,
    HCCL_OP_EXPANSION_MODE_AIV = 1,
    HCCL_OP_EXPANSION_MODE_HOST = 2,
    HCCL_OP_EXPANSION_MODE_HOST_TS = 3,
    HCCL_OP_EXPANSION_MODE_CCU_MS = 4,
    HCCL_OP_EXPANSION_MODE_CCU_SCHED = 5,
    HCCL_OP_EXPANSION_AIV_ONLY = 6
} HcclOpExpansionMode;
typedef HcclOpExpansionMode HcclConfigTypeOpExpansionMode;

typedef enum {
    HCCL_CONFIG_TYPE_INVALID = -1,
    HCCL_CONFIG_TYPE_OP_EXPANSION_MODE = 0,
    HCCL_CONFIG_TYPE_HCCL_ALGO = 1
} HcclConfigType;

/* Only on the 950. */
HcclResult HcclConfigGetInfo(HcclComm comm, HcclConfigType cfgType, uint32_t infoLen, void *info);

/* Between these, one stream's sends and receives on one communicator proceed together. */
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);
HcclResult HcclGroupStatusGet(bool *isGroupEnabled);

/* Marks every setting as not given. */
static inline void HcclCommConfigInit(HcclCommConfig *config)
{
    const uint64_t size = sizeof(HcclCommConfig);
    const uint32_t mark[2] = {HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION};
    if (config == NULL) return;
    memset(config, 0, sizeof(*config));
    memcpy(config->reserved, &size, sizeof(size));
    memcpy(config->reserved + sizeof(size), mark, sizeof(mark));
    config->hcclBufferSize = config->hcclDeterministic = config->hcclQos = UINT32_MAX;
    config->hcclRdmaTrafficClass = config->hcclRdmaServiceLevel = config->hcclChannelSqDepth = UINT32_MAX;
    config->hcclExecTimeOut = HCCL_COMM_EXECTIMEOUT_CONFIG_NOT_SET;
    config->hcclSymWinMaxMemSizePerRank = HCCL_DEFAULT_SYMMETRIC_MEMORY_STRIDE;
}

/* Windows are for the kernels of ain/ain.h. All ranks register theirs in the same order. The library
 * has other symbols for these, so that HCCL does not pick its algorithms for symmetric memory. */
HcclResult HcclCommSymWinRegister(HcclComm comm, void *addr, uint64_t size, HcclCommSymWindow *winHandle,
    uint32_t flag) __asm__("HcclangSymWinRegister");
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow winHandle) __asm__("HcclangSymWinDeregister");
/* For the same reason, this finds no window. */
HcclResult HcclCommSymWinGet(HcclComm comm, void *ptr, size_t size, HcclCommSymWindow *winHandle,
    size_t *offset);

/* Not emulated: each fails, and says so. */
HcclResult HcclCommSuspend(HcclComm comm) HCCLANG_UNSERVED(HcclCommSuspend) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommResume(HcclComm comm) HCCLANG_UNSERVED(HcclCommResume) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommSetMemoryRange(HcclComm comm, void *baseVirPtr, size_t size, size_t alignment,
    uint64_t flags) HCCLANG_UNSERVED(HcclCommSetMemoryRange) HCOMM_WEAK_SYMBOL;
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void *baseVirPtr)
    HCCLANG_UNSERVED(HcclCommUnsetMemoryRange) HCOMM_WEAK_SYMBOL;
typedef HcclResult (*HcclCommStateCallback)(HcclComm comm, HcclCommStatePhase state, void *args);
HcclResult HcclCommRegCommStateCallback(const char *regName, HcclCommStateCallback cb, void *args)
    HCCLANG_UNSERVED(HcclCommRegCommStateCallback);

HCCLANG_END_C

#endif
