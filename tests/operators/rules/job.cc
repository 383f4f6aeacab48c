// A job of three ranks: job SYMBOL STEP...
//
// `sum` calls SYMBOL, `max` calls it with an operator that it hands on, and `gather` calls HCCL.
// `capture` and `end` enclose the steps of a graph, `replay` runs it, and `check` compares the sums.
#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "rules.h"

#define EXPECT(call, wanted) \
    if (int status = (call); status != (wanted)) { \
        std::printf("line %d gave %d\n", __LINE__, status); \
        return 1; \
    }

namespace {

constexpr uint32_t RANKS = 3, COUNT = 250, BYTES = 4 * COUNT;
HcclComm comms[RANKS];
decltype(&HcclAllReduce) allReduce;
char **steps;

// What a capture forbids, and a second stream that joins it by events.
int Refusals(aclrtStream stream, void *from, void *to)
{
    float numbers[COUNT] = {};
    aclrtStream other;
    aclrtEvent before, fork, join;
    aclmdlRI model, seen;
    aclmdlRICaptureStatus capture;
    TRY(aclrtCreateStream(&other) || aclrtCreateEvent(&before) || aclrtCreateEvent(&fork) || aclrtCreateEvent(&join));
    EXPECT(aclmdlRICaptureEnd(stream, &model), ACL_ERROR_RT_STREAM_NOT_CAPTURED);
    TRY(aclrtMemset(to, BYTES, 0, BYTES) || aclrtRecordEvent(before, other));
    for (bool joins : {false, true}) {
        TRY(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
        EXPECT(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL), ACL_ERROR_RT_STREAM_CAPTURED);
        EXPECT(aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CAPTURED);
        EXPECT(aclrtSynchronizeDevice(), ACL_ERROR_RT_STREAM_CAPTURED);
        EXPECT(aclrtDestroyStream(stream), ACL_ERROR_RT_STREAM_CAPTURED);
        EXPECT(aclrtStreamWaitEvent(stream, before), ACL_ERROR_RT_CAPTURE_DEPENDENCY);
        EXPECT(aclrtMemset(to, BYTES, 0, BYTES), ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT);
        EXPECT(aclrtMemcpyAsync(to, BYTES, numbers, BYTES, ACL_MEMCPY_DEFAULT, stream), ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC);
        TRY(aclrtRecordEvent(fork, stream) || aclrtStreamWaitEvent(other, fork));
        EXPECT(aclrtSynchronizeEvent(fork), ACL_ERROR_RT_EVENT_CAPTURED);
        TRY(aclmdlRICaptureGetInfo(other, &capture, &seen));
        EXPECT(capture, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
        EXPECT(aclmdlRIExecuteAsync(seen, stream), ACL_ERROR_RT_MODEL_CAPTURED);
        EXPECT(aclmdlRICaptureEnd(other, &model), ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED);
        TRY(aclrtMemcpyAsync(to, BYTES, from, BYTES, ACL_MEMCPY_DEFAULT, other));
        aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
        TRY(aclmdlRICaptureThreadExchangeMode(&mode));
        TRY(aclrtMemcpy(numbers, BYTES, to, BYTES, ACL_MEMCPY_DEFAULT) || aclmdlRICaptureThreadExchangeMode(&mode));
        TRY(joins && (aclrtRecordEvent(join, other) || aclrtStreamWaitEvent(stream, join)));
        EXPECT(aclmdlRICaptureEnd(stream, &model), joins ? 0 : ACL_ERROR_RT_STREAM_UNJOINED);
    }
    for (int replays : {0, 1}) {
        TRY(replays && aclmdlRIExecuteAsync(model, other));
        TRY(aclrtSynchronizeDevice() || aclrtMemcpy(numbers, BYTES, to, BYTES, ACL_MEMCPY_DEFAULT));
        EXPECT(numbers[0], replays);
    }
    return aclmdlRIDestroy(model);
}

int Rank(uint32_t rank)
{
    const HcclComm comm = comms[rank];
    aclrtStream stream;
    aclmdlRI model = nullptr;
    void *input, *output, *other;
    float numbers[COUNT];
    TRY(aclrtSetDevice(rank) || aclrtCreateStream(&stream));
    for (void **buffer : {&input, &output, &other}) {
        TRY(aclrtMalloc(buffer, buffer == &other ? RANKS * BYTES : BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    float value = 1;
    for (char **step = steps; *step; step++) {
        const auto is = [&](const char *name) { return std::strcmp(*step, name) == 0; };
        if (step == steps || std::strcmp(step[-1], "check") == 0) {
            for (float &number : numbers) {
                number = value;
            }
            TRY(aclrtMemcpy(input, BYTES, numbers, BYTES, ACL_MEMCPY_HOST_TO_DEVICE));
        }
        if (is("sum")) {
            TRY(allReduce(input, output, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
        } else if (is("max")) {
            TRY(allReduce(input, other, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_MAX, comm, stream));
        } else if (is("gather")) {
            TRY(HcclAllGather(input, other, COUNT, HCCL_DATA_TYPE_FP32, comm, stream));
        } else if (is("capture")) {
            TRY(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
        } else if (is("end")) {
            TRY(aclmdlRICaptureEnd(stream, &model));
        } else if (is("replay")) {
            TRY(aclmdlRIExecuteAsync(model, stream));
        } else if (is("refusals")) {
            TRY(Refusals(stream, input, output));
        } else {
            TRY(aclrtSynchronizeStream(stream));
            TRY(aclrtMemcpy(numbers, BYTES, output, BYTES, ACL_MEMCPY_DEVICE_TO_HOST));
            EXPECT(numbers[COUNT - 1], RANKS * value);
            value++;
        }
    }
    return aclrtSynchronizeStream(stream);
}

} // namespace

int main(int, char **words)
{
    const bool is_standard = std::strcmp(words[1], "HcclAllReduce") == 0;
    allReduce = is_standard ? HcclAllReduce : decltype(allReduce)(dlsym(dlopen("librules.so", RTLD_NOW), words[1]));
    steps = words + 2;
    int32_t devices[RANKS] = {0, 1, 2};
    TRY(aclInit(nullptr) || HcclCommInitAll(RANKS, devices, comms));
    pthread_t threads[RANKS];
    for (uintptr_t rank = 0; rank < RANKS; rank++) {
        const auto run = [](void *rank) { return reinterpret_cast<void *>(intptr_t(Rank(uintptr_t(rank)))); };
        pthread_create(&threads[rank], nullptr, run, reinterpret_cast<void *>(rank));
    }
    bool failed = false;
    for (pthread_t thread : threads) {
        void *result;
        pthread_join(thread, &result);
        failed |= result != nullptr;
    }
    return failed;
}
