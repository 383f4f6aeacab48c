// The earlier names of asccomm/asccomm_common.h.
#ifndef HCCLANG_ASC_HCOMM_COMMON_H
#define HCCLANG_ASC_HCOMM_COMMON_H

#pragma GCC system_header

#include "../asccomm/asccomm_common.h"

namespace AscendC {

using asc::ChannelHandle;
using asc::COMM_PROTOCOL_ROCE;
using asc::COMM_PROTOCOL_UB_CTP;
using asc::COMM_PROTOCOL_UBC_CTP;
using asc::CommProtocol;
using asc::HCOMM_FAILED;
using asc::HCOMM_SUCCESS;
using asc::URMA_DEFAULT_CFG;
using asc::URMA_INLINE_CFG;
using BufDesc = asc::buf_desc;
using HcommUrmaReduceOp = asc::asccomm_reduce_op;
using MultiChannelHandle = asc::multi_channel_handle;
using UbcCtpBatchHandle = asc::ubc_ctp_batch_handle;

template <typename T>
using BatchHandle = asc::batch_handle<T>;

struct WqeEntry {
    uint32_t odr : 3;
    uint32_t fence : 1;
    uint32_t se : 1;
    uint32_t cqe : 1;
    uint32_t inlineEn : 1;
};

using UrmaWqeEntry = WqeEntry;

} // namespace AscendC

#endif
