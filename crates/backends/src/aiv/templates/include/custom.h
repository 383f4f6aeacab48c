// {{ stamp }}
// The sizes of one call, as the host sees them.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "common.h"
#include "launch.h"

namespace ops_aiv {
{% include "include/sizes.inc" %}

{% include "include/timeout.inc" %}
} // namespace ops_aiv
