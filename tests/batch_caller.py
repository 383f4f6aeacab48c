"""Sums one token in batches of 1 to 32, by the HcclAllReduce that is preloaded.

usage: batch_caller.py TOKEN.npy RESULTS.npy

TOKEN has a row of bf16 bits for each rank. A batch holds that token in every place. RESULTS gets
each rank's output for each place of each batch. Ranks are threads.
"""

import ctypes
import os
import sys
import threading

import numpy as np
from operator_caller import OPERATORS, TYPES, give_up, require

BATCHES = range(1, 33)


def run_rank(rank):
    comm, stream, memory = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    require(acl.aclrtSetDevice(rank))
    require(acl.HcclCommInitRootInfo(len(token), root_info, rank, ctypes.byref(comm)))
    require(acl.aclrtCreateStream(ctypes.byref(stream)))
    most = token[rank].nbytes * BATCHES[-1]
    require(acl.aclrtMalloc(ctypes.byref(memory), ctypes.c_size_t(2 * most), 0))
    output = ctypes.c_void_p(memory.value + most)
    reduction = TYPES.index("bfloat16"), [*OPERATORS].index("sum")
    for batch in BATCHES:
        data = np.tile(token[rank], (batch, 1))
        host, size = ctypes.c_void_p(data.ctypes.data), ctypes.c_size_t(data.nbytes)
        require(acl.aclrtMemcpy(memory, size, host, size, 1))
        require(all_reduce(memory, output, ctypes.c_uint64(data.size), *reduction, comm, stream))
        require(acl.aclrtSynchronizeStream(stream))
        require(acl.aclrtMemcpy(host, size, output, size, 2))
        results[rank].extend(data)
    require(acl.aclrtFree(memory))
    require(acl.HcclCommDestroy(comm))
    require(acl.aclrtDestroyStream(stream))


if __name__ == "__main__":
    threading.excepthook = give_up
    acl = ctypes.CDLL(f"{os.environ['ASCEND_HOME_PATH']}/lib64/libhcomm.so")
    all_reduce = ctypes.CDLL(None).HcclAllReduce
    token, root_info = np.load(sys.argv[1]), ctypes.create_string_buffer(4108)
    results = [[] for _ in token]
    require(acl.aclInit(None))
    require(acl.aclrtSetDevice(0))
    require(acl.HcclGetRootInfo(root_info))
    threads = [threading.Thread(target=run_rank, args=(rank,)) for rank in range(len(token))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.save(sys.argv[2], results)
