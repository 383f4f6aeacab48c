/* Pointers into the symmetric windows of peers, which are not emulated. */
#ifndef HCCL_SYM_WIN_H
#define HCCL_SYM_WIN_H

#include "hccl_comm.h"

HCCLANG_BEGIN_C

HcclResult HcclSymWinGetPeerPointer(HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank, void **ptr)
    HCCLANG_UNSERVED(HcclSymWinGetPeerPointer);

HCCLANG_END_C

#endif
