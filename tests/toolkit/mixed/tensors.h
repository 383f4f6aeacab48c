#pragma once

#include "kernel_operator.h"

// Adds 1 to the first number. Only the compiler orders the scalar unit with the copies.
static __aicore__ inline void Increment(__gm__ int32_t *numbers, bool copiesAgain)
{
    AscendC::TPipe pipe;
    AscendC::TBuf<AscendC::TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 32);
    AscendC::LocalTensor<int32_t> local = buffer.Get<int32_t>();
    AscendC::GlobalTensor<int32_t> global;
    global.SetGlobalBuffer(numbers);
    AscendC::DataCopy(local, global, 8);
    local.SetValue(0, local.GetValue(0) + 1); // Unsynced
    AscendC::DataCopy(global, local, 8);
    if (copiesAgain) {
        AscendC::DataCopy(local, global[8], 8); // TwoCopies
    }
}

struct Assignment {
    int32_t *place;
    int32_t value;
};
