// Order between the pipes of a core, and between the blocks of a launch.
#ifndef HCCLANG_ASC_KERNEL_OPERATOR_BLOCK_SYNC_INTF_H
#define HCCLANG_ASC_KERNEL_OPERATOR_BLOCK_SYNC_INTF_H

#include "kernel_operator_data_copy_intf.h"
#include "kernel_operator_sys_var_intf.h"

namespace AscendC {

template <pipe_t pipe>
HCCLANG_INLINE void PipeBarrier()
{
    static_assert(pipe != PIPE_S || !hcclang::IS_950, "the 950 has no PipeBarrier<PIPE_S>");
    pipe_barrier(pipe);
}

template <HardEvent event>
HCCLANG_INLINE void SetFlag(int32_t eventID)
{
    if constexpr (event != HardEvent::V_V) {
        set_flag(pipe_t(uint8_t(event) >> 4), pipe_t(uint8_t(event) & 15), eventID);
    }
}

template <HardEvent event>
HCCLANG_INLINE void WaitFlag(int32_t eventID)
{
    if constexpr (event == HardEvent::V_V) {
        pipe_barrier(PIPE_V);
    } else {
        wait_flag(pipe_t(uint8_t(event) >> 4), pipe_t(uint8_t(event) & 15), eventID);
    }
}

template <bool isAIVOnly = true>
HCCLANG_INLINE void SyncAll()
{
    static_assert(isAIVOnly, "SyncAll<false> waits for the cube cores, which are not emulated");
    HcclangAivSyncAll(HcclangAivHere());
}

// Each block counts its arrivals in a cell of its own, which starts at zero.
template <bool isAIVOnly = true>
HCCLANG_INLINE void SyncAll(const GlobalTensor<int32_t> &gmWorkspace, const LocalTensor<int32_t> &ubWorkspace,
    const int32_t usedCores = 0)
{
    static_assert(isAIVOnly, "SyncAll<false> waits for the cube cores, which are not emulated");
    constexpr uint32_t CELL = ONE_BLK_SIZE / sizeof(int32_t);
    const uint32_t own = GetBlockIdx() * CELL, end = (usedCores != 0 ? usedCores : GetBlockNum()) * CELL;
    pipe_barrier(PIPE_ALL);
    DataCopy(ubWorkspace[own], gmWorkspace[own], CELL);
    pipe_barrier(PIPE_ALL);
    const int32_t arrivals = ubWorkspace.GetValue(own) + 1;
    ubWorkspace.SetValue(own, arrivals);
    pipe_barrier(PIPE_ALL);
    DataCopy(gmWorkspace[own], ubWorkspace[own], CELL);
    pipe_barrier(PIPE_ALL);
    for (uint32_t other = 0; other < end; other += CELL) {
        do {
            DataCopy(ubWorkspace[other], gmWorkspace[other], CELL);
            pipe_barrier(PIPE_ALL);
        } while (ubWorkspace.GetValue(other) < arrivals);
    }
}

} // namespace AscendC

#endif
