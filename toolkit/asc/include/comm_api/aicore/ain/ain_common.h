// The types of AIN.
#ifndef HCCLANG_ASC_AIN_COMMON_H
#define HCCLANG_ASC_AIN_COMMON_H

#pragma GCC system_header

#include "../asccomm/asccomm_common.h"

namespace asc {

using HcommTeamHandle = void *;
using HcclCommSymWindow = void *;
using HcommMemHandle = void *;

struct ain_descriptor_ubuf {
    uint8_t *addr;
    uint32_t bytes;
    uint32_t event_id;
};

// What follows a put.
struct ain_remote_none {};

struct ain_signal_inc {
    HcclCommSymWindow signal_window;
    size_t signal_offset;
};

struct ain_signal_add {
    HcclCommSymWindow signal_window;
    size_t signal_offset;
    uint64_t value;
};

enum ain_commit_flags { AIN_COMMIT_IMMED = 0, AIN_COMMIT_DELAYED = 1 };
enum ain_memory_order { AIN_MEMORY_ORDER_RELAX };
enum ain_comm_engine_mask { AIN_MASK_DEFAULT };

} // namespace asc

// Their earlier names.
namespace AscendC {

using asc::AIN_COMMIT_DELAYED;
using asc::AIN_COMMIT_IMMED;
using asc::AIN_MASK_DEFAULT;
using asc::AIN_MEMORY_ORDER_RELAX;
using asc::HcclCommSymWindow;
using asc::HcommTeamHandle;
using HcommWindowHandle = asc::HcclCommSymWindow;
using AinCommitFlags = asc::ain_commit_flags;
using AinDescriptorUbuf = asc::ain_descriptor_ubuf;
using AinMemoryOrder = asc::ain_memory_order;
using AinRemoteNone = asc::ain_remote_none;
using AinSignalAdd = asc::ain_signal_add;
using AinSignalInc = asc::ain_signal_inc;

} // namespace AscendC

#endif
