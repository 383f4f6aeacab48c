#!/bin/bash
# {{ stamp }}
# Builds the operator,{{ " installs its kernel," if not ccu }} checks it against HCCL and times both. The arguments are the test program's.

set -euo pipefail
project="$(dirname "${BASH_SOURCE[0]}")"

bash "$project/build.sh" >&2
{% if ccu %}
export HCCL_OP_EXPANSION_MODE="${HCCL_OP_EXPANSION_MODE:-CCU_SCHED}"
{% else %}
bash "$project/install.sh" >&2
{% endif %}
exec "$project/build/bin/operator_test" "$@"
