//! The files of the `templates` folder.

use crate::common::templates::{COMMON, EngineTemplates, templates};

pub const TEMPLATES: EngineTemplates = EngineTemplates {
    namespace: COMMON.namespace,
    entrant: templates![
        Cpp "include/custom.h",
        Cpp "op_host/exec_op.cc",
        Cpp "op_host/exec_op.h",
        Cpp "op_kernel_ccu/ccu_kernel.cc",
        Cpp "op_kernel_ccu/ccu_kernel.h",
    ],
    library: templates![
        Other "README.md",
        Other "op_kernel_ccu/CMakeLists.txt",
    ],
    parts: templates![
        Other "CMakeLists.txt",
        Cpp "include/common.h",
        Other "library.cmake",
        Other "op_host/CMakeLists.txt",
        Cpp "op_host/call.inc",
        Cpp "op_host/channels.inc",
        Cpp "op_host/cluster.inc",
        Cpp "op_host/operator.cc",
        Cpp "op_host/resources.inc",
        Cpp "op_host/survey.inc",
        Cpp "op_host/tables.inc",
        Other "plugin/README.md",
        Cpp "plugin/selector.cc",
        Script "run.sh",
        Other "usage.md",
    ],
};
