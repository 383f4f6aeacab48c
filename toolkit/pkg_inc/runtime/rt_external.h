/* The part of the runtime below ACL that HCCL uses. */
#ifndef HCCLANG_RT_EXTERNAL_H
#define HCCLANG_RT_EXTERNAL_H

#include <acl/acl_rt.h>

HCCLANG_BEGIN_C

typedef char char_t;
typedef int32_t rtError_t;
typedef void *rtStream_t;
typedef void *rtModel_t;
typedef struct rtExceptionInfo rtExceptionInfo_t;
typedef void (*rtTaskFailCallback)(rtExceptionInfo_t *exceptionInfo);

static const int32_t RT_ERROR_NONE = 0;

/* Makes a stream part of a model that is being captured. */
rtError_t rtStreamAddToModel(rtStream_t stream, rtModel_t model);

/* Of the calling thread's latest launch. */
rtError_t rtGetTaskIdAndStreamID(uint32_t *taskId, uint32_t *streamId);

HCCLANG_END_C

#endif
