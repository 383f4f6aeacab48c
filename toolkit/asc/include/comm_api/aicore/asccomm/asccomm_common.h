// The types and constants that all of asc-comm's calls share.
#ifndef HCCLANG_ASC_ASCCOMM_COMMON_H
#define HCCLANG_ASC_ASCCOMM_COMMON_H

#pragma GCC system_header

#include "../../../kernel_operator.h"

namespace asc {

using ChannelHandle = uint64_t;
using multi_channel_handle = uint64_t;

constexpr int32_t HCOMM_SUCCESS = 0;
constexpr int32_t HCOMM_FAILED = -1;

enum CommProtocol {
    COMM_PROTOCOL_RESERVED = -1,
    COMM_PROTOCOL_HCCS = 0,
    COMM_PROTOCOL_ROCE = 1,
    COMM_PROTOCOL_PCIE = 2,
    COMM_PROTOCOL_SIO = 3,
    COMM_PROTOCOL_UB_CTP = 4,
    COMM_PROTOCOL_UBC_CTP = 4,
    COMM_PROTOCOL_UBC_TP = 5,
    COMM_PROTOCOL_UB_MEM = 6,
    COMM_PROTOCOL_UBOE = 7,
    COMM_PROTOCOL_HCCS_ONLY = 8,
    COMM_PROTOCOL_UB_RTP = 9,
    COMM_PROTOCOL_UBG = 9,
};

// One local range of a request that gathers or scatters.
struct buf_desc {
    GM_ADDR addr;
    uint32_t len;
};

// The flags of a request. `odr` is 0, 1 or 2 for no, relaxed or strong order, plus 4 to complete in order.
struct __attribute__((packed)) wqe_entry {
    uint32_t odr : 3;
    uint32_t fence : 1;
    uint32_t se : 1;
    uint32_t cqe : 1;
    uint32_t inline_en : 1;
};

inline constexpr wqe_entry ASCCOMM_DEFAULT_CFG{5, 1, 0, 1, 0};
inline constexpr wqe_entry ASCCOMM_INLINE_CFG{5, 1, 0, 1, 1};
inline constexpr wqe_entry URMA_DEFAULT_CFG = ASCCOMM_DEFAULT_CFG;
inline constexpr wqe_entry URMA_INLINE_CFG = ASCCOMM_INLINE_CFG;

enum class asccomm_reduce_op : uint32_t { MAX = 8, MIN = 9, SUM = 10 };
using asccomm_urma_reduce_op = asccomm_reduce_op;

// Requests that are committed together. All of it is the toolkit's own but `context`, which is null if it is invalid.
struct ubc_ctp_batch_handle {
    const void *context;
    uint64_t queue;
    ChannelHandle selected;
    uint32_t capacity;
    uint32_t staged;
};

template <typename>
using batch_handle = ubc_ctp_batch_handle;

} // namespace asc

#endif
