// {{ stamp }}

#pragma once

#include <acl/acl.h>
#include <hccl/hccl_comm.h>
#include <hccl/hccl_types.h>

#ifdef __cplusplus
extern "C" {
#endif

{% for entry in entries %}
{{ entry.declaration }}

{% endfor %}
#ifdef __cplusplus
}
#endif
