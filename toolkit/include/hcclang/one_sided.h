/* The interface between the emulated headers of asc-comm and the machine that runs their kernels.
 * Kernels do not use it directly. As in aiv.h, a call that breaks a rule stops the kernel. */
#ifndef HCCLANG_ONE_SIDED_H
#define HCCLANG_ONE_SIDED_H

#include "aiv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a request does with data, and then with its signal. 0 is nothing. */
enum { HCCLANG_COMM_WRITE = 1, HCCLANG_COMM_READ, HCCLANG_COMM_REDUCE, HCCLANG_COMM_VALUE };
enum { HCCLANG_COMM_STORE = 1, HCCLANG_COMM_ADD, HCCLANG_COMM_COMPARE_SWAP };

typedef struct {
    void *address;
    uint32_t bytes;
} HcclangCommSegment;

typedef struct {
    /* Its name in faults. */
    const char *call;
    uint64_t channel;
    void *remote;
    void *local;
    uint64_t bytes;
    /* Unless null, these stand for `local` and `bytes`. */
    const HcclangCommSegment *segments;
    uint8_t value[16];
    /* A word of the peer. */
    void *signal;
    void *fetch;
    uint64_t operand;
    uint64_t compare;
    uint32_t segmentCount;
    uint32_t operation;
    uint32_t type;
    uint32_t op;
    uint32_t signalOp;
    /* 4 or 8 for an atomic that fetches. With 0, the signal has 8 bytes and nothing is fetched. */
    uint32_t signalBytes;
    /* As in a wqe_entry. */
    uint8_t odr;
    uint8_t fence;
    uint8_t cqe;
    uint8_t commits;
    /* Whether it is a part of a barrier, which needs no drain. */
    uint8_t isInternal;
} HcclangCommPost;

/* Returns 0, or -1 if the send queue has no room. */
int32_t HcclangCommPostRequest(HcclangAivSite site, const HcclangCommPost *post);
/* These two also take a multi-channel. */
void HcclangCommCommit(HcclangAivSite site, uint64_t channel);
void HcclangCommDrain(HcclangAivSite site, uint64_t channel);
void HcclangCommLock(HcclangAivSite site, uint64_t channel);
void HcclangCommUnlock(HcclangAivSite site, uint64_t channel);
/* One channel of a multi-channel. A plain channel is returned as it is. */
uint64_t HcclangCommChannelAmong(HcclangAivSite site, uint64_t handle, uint32_t index);
/* Stops the kernel unless two channels have the same send queue. */
void HcclangCommRequireShared(HcclangAivSite site, uint64_t channel, uint64_t other);
void *HcclangCommBuffer(HcclangAivSite site, uint64_t channel, uint32_t index, uint32_t isRemote);
void HcclangCommWaitSignal(HcclangAivSite site, const void *word, uint64_t least, uint32_t bits);

/* Members are numbered within their team. */
uint32_t HcclangTeamSize(HcclangAivSite site, const void *team);
uint32_t HcclangTeamMember(HcclangAivSite site, const void *team);
uint64_t HcclangTeamChannel(HcclangAivSite site, const void *team, uint32_t peer, uint32_t context);
void *HcclangTeamAddress(HcclangAivSite site, const void *team, uint32_t member, const void *window, uint64_t offset,
                         uint64_t bytes);
/* A barrier: enter it, add 1 to the counter at each peer, and await each peer in the turn that entering gave. */
uint64_t HcclangTeamEnter(HcclangAivSite site, const void *team, uint32_t barrier);
void *HcclangTeamCounter(HcclangAivSite site, const void *team, uint32_t barrier, uint32_t peer);
void HcclangTeamAwait(HcclangAivSite site, const void *team, uint32_t barrier, uint32_t peer, uint64_t turn);

#ifdef __cplusplus
}
#endif

#endif
