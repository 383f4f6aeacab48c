/* Teams: ranks with channels to each other, for the kernels of ain/ain.h. */
#ifndef HCCL_TEAM_H
#define HCCL_TEAM_H

#include "../hcomm/hcomm_res_defs.h"
#include "../hcomm/hcomm_team_defs.h"
#include "hccl_types.h"

HCCLANG_BEGIN_C

static const uint32_t HCCL_TEAM_CREATE_DESC_MAGIC_WORD = 0x0fcf0f14;

/* It has the fields that asc-comm's samples set. Their order here may not be CANN's. */
typedef struct {
    CommAbiHeader header;
    const uint32_t *rankIds;
    uint32_t rankNum;
    uint32_t selfRankId; /* in the communicator */
    uint32_t netLayer;
    CommProtocol protocol; /* COMM_PROTOCOL_UB_CTP */
    HcommTeamSyncMemRequirement requirement;
    CommEngine engine; /* COMM_ENGINE_AIV */
    uint32_t notifyNum;
    uint32_t channelCnt; /* to each peer */
} HcclTeamCreateDesc;

/* Every descriptor must pass through this first. */
static inline HcclResult HcclTeamCreateDescInit(HcclTeamCreateDesc *desc)
{
    if (desc == NULL) return HCCL_E_PTR;
    HcclangBlank(desc, sizeof(*desc), 0, HCCL_TEAM_CREATE_DESC_MAGIC_WORD);
    desc->protocol = COMM_PROTOCOL_RESERVED;
    desc->engine = COMM_ENGINE_RESERVED;
    return HCCL_SUCCESS;
}

/* Blocks until all members have called it. */
HcclResult HcclTeamCreate(HcclComm comm, const HcclTeamCreateDesc *desc, HcommTeamHandle *team);
HcclResult HcclTeamDestroy(HcommTeamHandle team);

HCCLANG_END_C

#endif
