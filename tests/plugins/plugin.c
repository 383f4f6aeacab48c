/* An AllReduce plugin, right or faulty as its macros say. It is C and C++ alike.
 *
 * NAME, SCORE, TOPOLOGIES, ABI    what it registers
 * AT_LOAD, AT_SCORE, AT_EXECUTOR  a statement for that place
 * FIRST                           the rank whose data starts each sum; 1 is not rank order
 * SKIP                            a rank whose data is left out
 * RECORDED                        it makes the toolkit's calls; with DEADLOCK, in the wrong order
 * SELECTOR                        it is in HCCL's format, and its implementation is IMPLEMENTATION
 * TWIN                            a second, faultless algorithm of this name, with score 1
 * NEWER                           its struct has grown, as under a later header
 * DIARY                           a file that gets a line for each entry into the plugin */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <hcclang/plugin.h>

#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)
#ifndef NAME
#define NAME Test
#endif
#ifndef SCORE
#define SCORE 10
#endif
#ifndef TOPOLOGIES
#define TOPOLOGIES NULL
#endif
#ifndef ABI
#define ABI HCCLANG_PLUGIN_ABI
#endif
#ifndef AT_LOAD
#define AT_LOAD
#endif
#ifndef AT_SCORE
#define AT_SCORE
#endif
#ifndef AT_EXECUTOR
#define AT_EXECUTOR
#endif
#ifndef FIRST
#define FIRST 0
#endif
#ifndef SKIP
#define SKIP UINT32_MAX
#endif

#define CRASH *(volatile int *)0 = 1
#define SPIN for (volatile int on = 1; on;) {}
/* It stops at 512 MiB, in case nothing else stops it. */
#define GROW for (int mib = 0; mib < 512; mib++) memset(kept = malloc(1 << 20), 1, 1 << 20)

void *volatile kept;
int counter;

static void Note(const char *what)
{
#ifdef DIARY
    FILE *diary = fopen(DIARY, "a");
    fprintf(diary, "%s %d\n", what, getpid());
    fclose(diary);
#endif
    (void)what;
}

__attribute__((constructor)) static void Load(void)
{
    Note("load");
    AT_LOAD;
}

#ifdef RECORDED
#include <hccl/hccl_comm.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_res.h>
#include <hcomm/hcomm_primitives.h>

#define TRY(call) for (int status = (call); status != 0;) return status

/* Each rank offers its input in its HCCL buffer, and adds up all offers. */
int Sum(void *send, void *receive, uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm, void *stream)
{
    uint32_t rank, ranks, found;
    uint64_t room, bytes = 4 * count;
    ThreadHandle thread;
    ChannelHandle channels[16];
    void *offers[16];
    AT_EXECUTOR;
    if (type != HCCL_DATA_TYPE_FP32) return HCCL_E_NOT_SUPPORT;
    TRY(HcclGetRankId(comm, &rank));
    TRY(HcclGetRankSize(comm, &ranks));
    TRY(HcclGetHcclBuffer(comm, &offers[rank], &room));
    TRY(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 1, &thread));
    TRY(HcommLocalCopyOnThread(thread, offers[rank], send, bytes));
    TRY(HcommLocalCopyOnThread(thread, receive, send, bytes));
    for (uint32_t peer = 0; peer < ranks; peer++) {
        CommLink *links;
        HcclChannelDesc wish;
        if (peer == rank) continue;
        TRY(HcclRankGraphGetLinks(comm, 0, rank, peer, &links, &found));
        TRY(HcclChannelDescInit(&wish, 1));
        wish.remoteRank = peer;
        wish.channelProtocol = links->linkAttr.linkProtocol;
        wish.localEndpoint = links->srcEndpointDesc;
        wish.remoteEndpoint = links->dstEndpointDesc;
        wish.notifyNum = 2;
        TRY(HcclChannelAcquire(comm, COMM_ENGINE_AICPU_TS, &wish, 1, &channels[peer]));
        TRY(HcclChannelGetHcclBuffer(comm, channels[peer], &offers[peer], &room));
#ifdef DEADLOCK
        TRY(HcommChannelNotifyWaitOnThread(thread, channels[peer], 1, 0));
#endif
        TRY(HcommChannelNotifyRecordOnThread(thread, channels[peer], 0));
        TRY(HcommChannelNotifyWaitOnThread(thread, channels[peer], 0, 0));
        if (peer != SKIP) {
            TRY(HcommReadReduceOnThread(thread, channels[peer], receive, offers[peer], count, (HcommDataType)type,
                                        (HcommReduceOp)op));
        }
        TRY(HcommChannelNotifyRecordOnThread(thread, channels[peer], 1));
        TRY(HcommChannelNotifyWaitOnThread(thread, channels[peer], 1, 0));
    }
    return 0;
}
#endif

#ifdef SELECTOR
/* HCCL's structs, by their offsets. */
const void *HcclAlgoPluginQueryEntries(int *count)
{
    static struct {
        uint32_t version, magic, size;
        char name[128], path[512], symbol[128];
    } entry = {ABI, 0x48415045, 780, TEXT(NAME), IMPLEMENTATION, TEXT(SELECTOR)};
    *count = 1;
    return &entry;
}

_Bool Select(const char *param, char *name, size_t room)
{
    AT_SCORE;
    snprintf(name, room, TEXT(NAME));
    return *(const uint32_t *)(param + 8) == 192 && !strcmp(param + 16, "AllReduce") &&
           *(const uint64_t *)(param + 48) >= 100 && !strcmp(param + 64, "MESH_1D") &&
           *(const uint32_t *)(param + 96) > 1 && *(const uint32_t *)(param + 100) == 1;
}
#else

static int32_t Score(void *twin, const HcclangContext *call)
{
    Note("score");
    if (twin) return 1;
    AT_SCORE;
    (void)call;
    return SCORE;
}

static void *Create(void *twin)
{
    Note("create");
    return twin ? twin : &counter;
}

static void Destroy(void *executor)
{
    Note("destroy");
    (void)executor;
}

#ifdef RECORDED
static int32_t Launch(void *executor, const HcclangContext *call, const HcclangLaunch *own)
{
    (void)executor;
    return Sum(own->sendBuf, own->recvBuf, call->count, (HcclDataType)call->dataType, (HcclReduceOp)call->reduceOp,
               own->comm, own->stream);
}
#else
static int32_t Describe(void *executor, const HcclangContext *call, const HcclangBuilder *builder)
{
    Note("describe");
    if (executor == &counter) {
        AT_EXECUTOR;
    }
    for (uint32_t to = 0; to < call->ranks; to++) {
        for (uint32_t nth = 0; nth < call->ranks; nth++) {
            uint32_t from = (FIRST + nth) % call->ranks;
            if (from == SKIP) continue;
            builder->transfer(builder, builder->buffer(builder, from, HCCLANG_INPUT),
                              builder->buffer(builder, to, HCCLANG_OUTPUT), nth ? HCCLANG_COMBINE : HCCLANG_COPY);
        }
    }
    return HCCLANG_DONE;
}
#endif

uint32_t HcclangPluginAbi(void)
{
    return ABI;
}

int32_t HcclangPluginRegister(const HcclangHost *host)
{
    struct {
        HcclangAlgorithm known;
        char later[64];
    } own;
    memset(&own, 0xff, sizeof own);
    memset(&own.known, 0, sizeof own.known);
    own.known.size = sizeof own.known;
#ifdef NEWER
    own.known.size = sizeof own;
#endif
    own.known.name = TEXT(NAME);
    own.known.collectives = HCCLANG_ALL_REDUCE;
    own.known.topologies = TOPOLOGIES;
    own.known.score = Score;
    own.known.create = Create;
    own.known.destroy = Destroy;
#ifdef RECORDED
    own.known.launch = Launch;
#else
    own.known.describe = Describe;
#endif
    host->add(&own.known);
#ifdef TWIN
    own.known.name = TEXT(TWIN);
    own.known.data = (void *)&kept;
    host->add(&own.known);
#endif
    return HCCLANG_DONE;
}
#endif
