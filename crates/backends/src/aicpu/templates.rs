//! The files of the `templates` folder.

use crate::common::templates::{COMMON, EngineTemplates, templates};

pub const TEMPLATES: EngineTemplates = EngineTemplates {
    namespace: COMMON.namespace,
    entrant: templates![
        Cpp "include/custom.h",
        Cpp "op_kernel_aicpu/exec_op.cc",
    ],
    library: templates![
        Other "README.md",
        Script "install.sh",
        Cpp "op_host/launch_aicpu_kernel.cc",
        Cpp "op_host/launch_aicpu_kernel.h",
        Other "op_kernel_aicpu/CMakeLists.txt",
        Cpp "op_kernel_aicpu/aicpu_kernel.cc",
        Other "op_kernel_aicpu/descriptor.json",
        Cpp "op_kernel_aicpu/exec_op.h",
    ],
    parts: templates![
        Other "CMakeLists.txt",
        Script "build.sh",
        Cpp "include/common.h",
        Other "op_host/CMakeLists.txt",
        Cpp "op_host/call.inc",
        Cpp "op_host/channels.inc",
        Cpp "op_host/cluster.inc",
        Cpp "op_host/launch.inc",
        Cpp "op_host/operator.cc",
        Cpp "op_host/resources.inc",
        Cpp "op_host/survey.inc",
        Cpp "op_host/tables.inc",
        Other "plugin/README.md",
        Cpp "plugin/selector.cc",
        Script "run.sh",
        Other "signature.md",
        Other "usage.md",
    ],
};
