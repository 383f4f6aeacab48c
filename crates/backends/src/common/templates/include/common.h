// {{ stamp }}

#pragma once

#include <acl/acl_rt.h>
#include <hccl/hccl_res.h>
#include <hccl/hccl_types.h>
#include <hccl/hcomm_primitives.h>

constexpr uint32_t COMM_INDENTIFIER_MAX_LENGTH = 128;

{% block before_parameters %}{% endblock %}
// One call, as one rank sees it.
struct OpParam {
    char tag[64];
    HcclCMDType opType;
    HcclDataType dataType;
    HcclReduceOp reduceType;
    uint32_t root;
    uint32_t myRank;
    uint32_t rankSize;
    uint64_t count;
    void *inputPtr;
    void *outputPtr;
{% block engine_fields %}
    void *resCtx; // An AlgResourceCtx.
    uint64_t ctxSize;
{% block threads %}{% endblock %}
{% endblock %}
};
{% block after_parameters %}{% endblock %}
