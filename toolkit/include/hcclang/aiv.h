/* The interface between the emulated AscendC headers and the machine that runs their kernels.
 * Kernels do not use it directly.
 *
 * The machine keeps all that has to do with order: pipes, events, queues, the atomic mode, the scalar
 * cache, and the layout of UB. A call that breaks a rule stops the kernel, and does not return.
 *
 * Addresses in UB and in GM are ordinary pointers. Types are numbered as HcclDataType, and operators
 * as HcclReduceOp. Kernels must be compiled with frame pointers and without sibling calls. */
#ifndef HCCLANG_AIV_H
#define HCCLANG_AIV_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a call is made. */
typedef struct {
    const void *address;
    const void *frame;
} HcclangAivSite;

/* The first argument of most calls. */
static __attribute__((noipa, unused, no_sanitize_address)) HcclangAivSite HcclangAivHere(void)
{
    HcclangAivSite site = {__builtin_return_address(0), *(void **)__builtin_frame_address(0)};
    return site;
}

/* The block that is running. */
typedef struct {
    int64_t index;
    int64_t count;
    /* For the headers' own use. They start as zeros. */
    void *pipe;
    const void *simt;
    uint64_t dynamicUbBytes;
} HcclangAivBlock;

HcclangAivBlock *HcclangAivCurrent(void);

enum {
    HCCLANG_AIV_S = 0,
    HCCLANG_AIV_V = 1,
    HCCLANG_AIV_MTE2 = 2,
    HCCLANG_AIV_MTE3 = 3,
    /* Only for a barrier. */
    HCCLANG_AIV_ALL = 4,
};

/* Order. Event ids are 0 to 7. */
void HcclangAivBarrier(HcclangAivSite site, uint32_t pipe);
void HcclangAivSetFlag(HcclangAivSite site, uint32_t from, uint32_t to, uint32_t id);
void HcclangAivWaitFlag(HcclangAivSite site, uint32_t from, uint32_t to, uint32_t id);
/* The same as setting an event and waiting for it, without taking an id. */
void HcclangAivFollow(HcclangAivSite site, uint32_t from, uint32_t to);
/* From now on, the block has the waits that the compiler adds with --cce-auto-sync. */
void HcclangAivSyncAutomatically(void);
/* The hardware's form. The software form is made of copies and scalar loads. */
void HcclangAivSyncAll(HcclangAivSite site);

/* UB. Buffers and queues take its next bytes, and may reserve more than it has. */
void *HcclangAivNewBuffer(HcclangAivSite site, uint64_t bytes);
/* The buffer of a variable in UB. It is the same for the same `declaration`, until the block ends. */
void *HcclangAivVariable(HcclangAivSite site, const void *declaration, uint64_t bytes);
/* Returns a number that is not 0. `from` is the pipe that fills a buffer, and `to` the one that uses it. */
uint32_t HcclangAivNewQueue(HcclangAivSite site, uint32_t from, uint32_t to, uint32_t depth, uint32_t buffers,
                            uint64_t bytes);
void *HcclangAivAllocTensor(HcclangAivSite site, uint32_t queue);
void HcclangAivEnQue(HcclangAivSite site, uint32_t queue, const void *buffer);
void *HcclangAivDeQue(HcclangAivSite site, uint32_t queue);
void HcclangAivFreeTensor(HcclangAivSite site, uint32_t queue, const void *buffer);
/* A barrier of all pipes, after which the UB past the last variable is free again. */
void HcclangAivResetBuffers(HcclangAivSite site);

/* A copy between GM and UB, of `rows` rows. In UB each row starts at a multiple of 32 bytes. */
typedef struct {
    void *gm;
    void *ub;
    /* Of a row. */
    uint64_t bytes;
    /* The bytes between two rows. In UB they follow the padded row. */
    uint64_t gmGap;
    uint64_t ubGap;
    /* The bits of an element, with which a load pads its rows if `pads`. */
    uint64_t padValue;
    uint32_t rows;
    uint32_t elementBytes;
    /* The elements that a load leaves before and after each row. */
    uint32_t leftPad;
    uint32_t rightPad;
    uint8_t pads;
    /* 1 for DataCopyPad. With 0, `bytes` is rounded down to a multiple of 32. */
    uint8_t isExact;
} HcclangAivCopy;

void HcclangAivLoad(HcclangAivSite site, const HcclangAivCopy *copy);
void HcclangAivStore(HcclangAivSite site, const HcclangAivCopy *copy);
void HcclangAivSetAtomic(HcclangAivSite site, uint32_t type, uint32_t op);
void HcclangAivSetAtomicNone(void);

/* Scalar accesses of 1, 2, 4 or 8 bytes. A value is in the low bits. */
uint64_t HcclangAivReadUb(HcclangAivSite site, const void *ub, uint32_t bytes);
void HcclangAivWriteUb(HcclangAivSite site, void *ub, uint32_t bytes, uint64_t value);
uint64_t HcclangAivReadGm(HcclangAivSite site, const void *gm, uint32_t bytes);
void HcclangAivWriteGm(HcclangAivSite site, void *gm, uint32_t bytes, uint64_t value);
/* The kernel is about to access memory through a plain pointer. */
void HcclangAivRawAccess(HcclangAivSite site, const void *address, uint32_t bytes, uint32_t isStore);
/* Writes back and drops the cache line of an address, or all lines if `isEntire`. */
void HcclangAivFlushCache(HcclangAivSite site, const void *gm, uint32_t isEntire);

/* The vector pipe. Counts are of elements. */
void HcclangAivDuplicate(HcclangAivSite site, void *dst, uint64_t value, uint32_t elementBytes, uint64_t count);
void HcclangAivCombine(HcclangAivSite site, void *dst, const void *left, const void *right, uint32_t type, uint32_t op,
                       uint64_t count);
/* `mode` is numbered as AscendC's RoundMode. With equal types and mode 0 it is a copy within UB. */
void HcclangAivCast(HcclangAivSite site, void *dst, uint32_t dstType, const void *src, uint32_t srcType, uint32_t mode,
                    uint64_t count);

/* Stops the kernel, as a trap or a failed assertion does. `what` completes "the kernel ...". */
__attribute__((noreturn)) void HcclangAivTrap(HcclangAivSite site, const char *what);

/* The host's side of <<<>>>. `architecture` is as __NPU_ARCH__, or 0 for an AICPU kernel, whose `entry`
 * returns a status. The entry gets a copy of the arguments. An error goes to aclrtGetLastError. */
void HcclangStartKernel(const char *name, void (*entry)(void *), uint32_t architecture, uint32_t blocks,
                        void *stream, const void *arguments, uint64_t bytes);

#ifdef __cplusplus
}
#endif

#endif
