// {{ stamp }}
// The plans as tables, the resources that they need, and the entry points.

{% if in_project %}
#include <dlfcn.h>
{% endif %}
#include <strings.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <hccl/hccl_res_expt.h>
#include <hccl/hccl_rank_graph.h>
#include <hccl/hccl_diag.h>
{% block toolkit_headers %}{% endblock %}

#include "log.h"
#include "common.h"
#include "custom.h"
#include "hccl.h"
{% block own_headers required %}{% endblock %}

extern "C" {
// Why this thread's last call was not served. Empty if it was.
{{ "extern " if in_part }}__attribute__((visibility("default"))) __thread char hcclangRefusal[336];

// Not every CANN has these, or a public header for them.
__attribute__((weak)) int32_t AddStreamToGraph(aclrtStream, void *) __asm__("rtStreamAddToModel");
{% block weak_symbols %}{% endblock %}
}

#pragma GCC visibility push(hidden)
{% if front %}
// The operator for the vector cores, in op_aiv/. It is offered each call first.
namespace ops_aiv {
{% for entry in entries if entry.in_front %}
{{ entry.attempt }};
{% endfor %}
} // namespace ops_aiv

{% endif %}
namespace {{ space }} {
constexpr char TAG[] = "{{ tag }}";
{% block constants required %}{% endblock %}

{% for part in ["tables", "names", "cluster", "channels", "scratch", "survey", "resources"] %}
{% include "op_host/" ~ part ~ ".inc" %}

{% endfor %}
{% block before_call %}{% endblock %}
{% include "op_host/call.inc" %}
{% if in_project %}

{% include "op_host/handover.inc" %}
{% endif %}
{% for entry in entries if entry.is_own %}

{{ entry.attempt }}
{
    OpParam param{};
    CHK_RET(Begin(param, {{ entry.command }}, comm, stream));
{% if entry.form == "Broadcast" %}
    param.inputPtr = buf;
    param.outputPtr = buf;
{% elif "sendType" in entry.names %}
    if (sendType != recvType) {
        return Decline("%s", "the two buffers have different types");
    }
{% if entry.form == "AlltoAll" %}
    if (sendCount != recvCount) {
        HCCL_ERROR("the counts of the two buffers must be the same");
        return HCCL_E_PARA;
    }
{% endif %}
    param.inputPtr = const_cast<void *>(sendBuf);
    param.outputPtr = const_cast<void *>(recvBuf);
{% else %}
    param.inputPtr = sendBuf;
    param.outputPtr = recvBuf;
{% endif %}
    param.dataType = {{ "sendType" if "sendType" in entry.names else "dataType" }};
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
{% if front %}

// Offers a call to the vector cores, and then to this operator. If both decline it, the refusal has both reasons.
template <typename Try, typename... Arguments> HcclResult TryBoth(Try first, Try second, Arguments... arguments)
{
    HcclResult result = first(arguments...);
    if (hcclangRefusal[0] == 0) {
        return result;
    }
    const std::string onAiv = hcclangRefusal;
    hcclangRefusal[0] = 0;
    result = second(arguments...);
    const std::string here = hcclangRefusal;
    return here.empty() || here == onAiv ? result : Decline("%.159s; on the AIV, %.159s", here.c_str(), onAiv.c_str());
}
{% endif %}
} // namespace {{ space }}
#pragma GCC visibility pop
{% for entry in entries if not in_part %}

{{ entry.definition }}
{
    using namespace {{ space }};
    hcclangRefusal[0] = 0;
    // clang-format off
{% if entry.in_front and entry.is_own %}
    const HcclResult result = TryBoth(ops_aiv::Try{{ entry.form }}, Try{{ entry.form }}, {{ entry.names | join(", ") }});
{% else %}
    const HcclResult result = {{ "ops_aiv::" if entry.in_front }}Try{{ entry.form }}({{ entry.names | join(", ") }});
{% endif %}
    if (hcclangRefusal[0] == 0) {
        return result;
    }
{% if in_project and entry.standard %}
    static const auto theirs = reinterpret_cast<decltype(&{{ entry.symbol }})>(FindInHccl("{{ entry.standard }}"));
    return HandsOver(__func__, theirs != nullptr) ? theirs({{ entry.names | join(", ") }}) : HCCL_E_NOT_SUPPORT;
{% else %}
    HCCL_ERROR("%s", hcclangRefusal);
    return HCCL_E_NOT_SUPPORT;
{% endif %}
    // clang-format on
}
{% endfor %}
