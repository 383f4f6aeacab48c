/* Three ranks, as processes, sum between changes of their plugins. Its arguments are a plugin to load,
 * and the config's hcclAlgo and hcclDeterministic. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <acl/acl.h>
#include <hcclang/reload.h>

#define CHECK(call) if ((call) != 0) exit(__LINE__)

static HcclComm comm;
static aclrtStream stream;
static void *memory;

static void Sum(int rank)
{
    float number = rank + 1;
    CHECK(aclrtMemcpy(memory, 4, &number, 4, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(HcclAllReduce(memory, memory, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(&number, 4, memory, 4, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(number != 6);
}

int main(int count, char **arguments)
{
    HcclRootInfo root;
    HcclCommConfig config;
    int rank = 0, status;
    CHECK(count != 4);
    CHECK(aclrtSetDevice(0));
    CHECK(HcclGetRootInfo(&root));
    while (rank < 2 && fork() == 0) rank++;
    HcclCommConfigInit(&config);
    strcpy(config.hcclAlgo, arguments[2]);
    config.hcclDeterministic = atoi(arguments[3]);
    CHECK(aclrtSetDevice(rank));
    CHECK(HcclCommInitRootInfoConfig(3, &root, rank, &config, &comm));
    CHECK(chdir("/"));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc(&memory, 4, ACL_MEM_MALLOC_HUGE_FIRST));
    Sum(rank);
    CHECK(HcclangLoadPlugin(arguments[1], comm, stream));
    Sum(rank);
    CHECK(HcclangUnloadPlugin("Nobody", comm, stream));
    CHECK(HcclangUnloadPlugin(arguments[1], comm, stream));
    Sum(rank);
    CHECK(HcclangReloadPlugins(comm, stream));
    Sum(rank);
    CHECK(HcclCommDestroy(comm));
    if (rank < 2) CHECK(wait(&status) < 0 || status != 0);
    return 0;
}
