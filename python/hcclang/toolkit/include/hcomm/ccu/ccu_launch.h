/* Registering CCU kernels, and launching them. */
#ifndef CCU_LAUNCH_H
#define CCU_LAUNCH_H

#include "../../hccl/hccl_res.h"
#include "ccu_types.h"

HCCLANG_BEGIN_C

/* The kernels between a start and its end share the instance's quota. The next start hands it out again. */
CcuResult HcommCcuKernelRegisterStart(CcuInsHandle insHandle);
/* Traces kernelFunc, a CcuResult (*)(CcuKernelArg) or, if argNum is 0, a CcuResult (*)(void). A failure
 * discards the kernels since the start. A communicator's own instance takes the die from the channels. */
CcuResult HcommCcuKernelRegister(CcuInsHandle insHandle, uint32_t dieId, const char *kernelFuncName,
    const void *kernelFunc, const void **kernelArgs, uint32_t argNum, CcuKernelHandle *kernelHandle);
CcuResult HcommCcuKernelRegisterEnd(CcuInsHandle insHandle);

/* taskArgs are uint64_t, one for each id that the kernel gave to LoadArg. */
CcuResult HcommCcuGetTaskArgsNum(CcuKernelHandle kernelHandle, uint32_t *taskArgsNum);
CcuResult HcommCcuKernelLaunch(ThreadHandle threadHandle, CcuKernelHandle kernelHandle, const void *taskArgs,
    uint32_t argNum);

HCCLANG_END_C

#endif
