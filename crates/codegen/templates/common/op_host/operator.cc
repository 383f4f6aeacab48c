// {{ stamp }}
// The plans as tables, the resources that they need, and the entry points.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>
#include <string>
#include <hccl/hccl_res_expt.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_diag.h>
{% if ccu %}
#include <hccl/hccl_ccu_res.h>
#include <ccu/ccu_launch.h>
#include <ccu/ccu_res.h>
{% endif %}

#include "log.h"
#include "common.h"
#include "custom.h"
#include "hccl.h"
{% if ccu %}
#include "exec_op.h"
#include "ccu_kernel.h"
{% else %}
#include "launch_aicpu_kernel.h"
{% endif %}

#pragma GCC visibility push(hidden)
namespace ops_hccl {
{% include "op_host/tables.inc" %}

{% include "op_host/names.inc" %}

{% include "op_host/resources.inc" %}

{% if varied and not standalone and not ccu %}
// The template's launcher copies an OpParam and no more, so there is a second one here.
{% include "op_host/launch.inc" %}

{% endif %}
{% include "op_host/call.inc" %}
} // namespace ops_hccl
#pragma GCC visibility pop
{% for entry in entries %}

{{ entry.definition }}
{
    using namespace ops_hccl;
    OpParam param{};
    CHK_RET(Begin(param, {{ entry.command }}, comm, stream));
{% if entry.form == "Broadcast" %}
    param.inputPtr = buf;
    param.outputPtr = buf;
{% elif entry.form is startingwith("AlltoAll") %}
    if (sendType != recvType{{ " || sendCount != recvCount" if entry.form == "AlltoAll" }}) {
        HCCL_ERROR("the {{ "counts and " if entry.form == "AlltoAll" }}types of the two buffers must be the same");
        return HCCL_E_NOT_SUPPORT;
    }
    param.inputPtr = const_cast<void *>(sendBuf);
    param.outputPtr = const_cast<void *>(recvBuf);
{% else %}
    param.inputPtr = sendBuf;
    param.outputPtr = recvBuf;
{% endif %}
    param.dataType = {{ "sendType" if entry.form is startingwith("AlltoAll") else "dataType" }};
{% if "op" in entry.names %}
    param.reduceType = op;
{% endif %}
{% if "root" in entry.names %}
    param.root = root;
{% endif %}
{% if entry.form == "AllGatherV" or entry.form == "ReduceScatterV" %}
{% set many, one, counts, displs, count = ["OUTPUT", "INPUT", "recvCounts", "recvDispls", "sendCount"] if entry.form == "AllGatherV" else ["INPUT", "OUTPUT", "sendCounts", "sendDispls", "recvCount"] %}
    CHK_PTR_NULL({{ counts }});
    CHK_PTR_NULL({{ displs }});
    if ({{ count }} != static_cast<const uint64_t *>({{ counts }})[param.myRank]) {
        HCCL_ERROR("{{ count }} differs from this rank's entry in {{ counts }}");
        return HCCL_E_PARA;
    }
    Sizes sizes{param.rankSize};
    sizes.Set({{ one }}, &{{ count }}, nullptr, 1);
    return sizes.Run(param, comm, stream, sizes.Set({{ many }}, {{ counts }}, {{ displs }}, sizes.ranks));
{% elif entry.form == "AlltoAllV" %}
    CHK_PTR_NULL(sendCounts);
    CHK_PTR_NULL(sdispls);
    CHK_PTR_NULL(recvCounts);
    CHK_PTR_NULL(rdispls);
    Sizes sizes{param.rankSize};
    sizes.Set(INPUT, sendCounts, sdispls, sizes.ranks);
    sizes.Set(OUTPUT, recvCounts, rdispls, sizes.ranks);
    return sizes.Run(param, comm, stream, 0);
{% elif entry.form == "AlltoAllVC" %}
    CHK_PTR_NULL(sendCountMatrix);
    const auto *matrix = static_cast<const uint64_t *>(sendCountMatrix);
    Sizes sizes{param.rankSize};
    uint64_t elements = 0;
    // Every rank's buffers are measured, and this rank's last, so that its sizes remain.
    for (size_t nth = 1; nth <= sizes.ranks; ++nth) {
        const size_t rank = (param.myRank + nth) % sizes.ranks;
        elements = std::max(elements, sizes.Set(INPUT, matrix + rank * sizes.ranks, nullptr, sizes.ranks));
        elements = std::max(elements, sizes.Set(OUTPUT, matrix + rank, nullptr, sizes.ranks, sizes.ranks));
    }
    sizes.all.insert(sizes.all.end(), matrix, matrix + sizes.ranks * sizes.ranks);
    return sizes.Run(param, comm, stream, elements);
{% else %}
    param.count = {{ entry.count }};
    return Run(param, comm, stream);
{% endif %}
}
{% endfor %}
