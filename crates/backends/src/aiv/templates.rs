//! The files of the `templates` folder.

use crate::common::templates::{EngineTemplates, templates};

pub const TEMPLATES: EngineTemplates = EngineTemplates {
    namespace: "ops_aiv",
    entrant: &[],
    library: templates![
        Other "README.md",
        Cpp "include/custom.h",
        Cpp "include/launch.h",
        Other "op_kernel_aiv/CMakeLists.txt",
        Cpp "op_kernel_aiv/embed.cc",
        Cpp "op_kernel_aiv/kernel.asc",
    ],
    parts: templates![
        Other "CMakeLists.txt",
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
    ],
};
