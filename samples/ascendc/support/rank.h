// One rank's device, communicator and memory. Whatever fails throws.
#pragma once

#include "acl/acl.h"
#include "control.h"
#include "hccl/hccl.h"
#include "hccl/hccl_res.h"

#define CHECK(call) Check(call, #call)
void Check(int status, const char *call);

using Bytes = std::vector<uint8_t>;

// Byte i is first + i.
Bytes Pattern(uint32_t first, size_t size);
void Upload(void *device, const Bytes &bytes);
// Reads device memory, which must hold these bytes.
void Expect(const char *what, const void *device, const Bytes &bytes);

class Rank {
public:
    Rank(Control &control, uint32_t id, uint32_t ranks, uint32_t device);

    // Its bytes start as 0xFF. It lasts until Finish.
    uint8_t *Allocate(size_t size);
    // The same, and peers reach it through the channels that are described afterwards.
    uint8_t *AllocateShared(size_t size);
    HcclChannelDesc Describe(uint32_t peer, CommProtocol protocol = COMM_PROTOCOL_UB_CTP);
    std::vector<ChannelHandle> Acquire(const std::vector<HcclChannelDesc> &channels);
    // Acquires the channels to both neighbours, since each has two ends, and returns the one to `next`.
    ChannelHandle AcquireRing();
    // The peer's buffer from AllocateShared.
    uint8_t *Remote(ChannelHandle channel);

    std::vector<uint32_t> Peers() const;
    // "sent to rank 1, received from rank 3"
    std::string RingDetail() const;
    // Waits for the stream, and for its kernel's status, which must be 0.
    void Synchronize();
    // Among the hosts. It completes no request.
    void Barrier();
    void Finish();

    const uint32_t id, ranks, next, prev;
    Control &control;
    HcclComm comm = nullptr;
    aclrtStream stream = nullptr;
    // In device memory, for a kernel to report its calls' results.
    int32_t *status = nullptr;

private:
    const uint32_t device;
    HcclMemHandle registration = nullptr;
    std::vector<void *> allocations;
};
