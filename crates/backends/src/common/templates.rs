//! The templates, and how an engine's own extend the common ones.
//!
//! A common template leaves a Jinja block wherever engines differ. The engine's folder has a
//! template of the same path, which extends `common/PATH` and fills those blocks.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Value};

use crate::error::Error;
use crate::project::{File, FileKind};

/// One file under a `templates` folder.
#[derive(Debug, Hash)]
pub struct Template {
    pub path: &'static str,
    pub source: &'static str,
    pub kind: FileKind,
}

/// Lists templates of the `templates` folder beside the calling file, as `Kind "path"`.
macro_rules! templates {
    ($($kind:ident $path:literal),* $(,)?) => {
        &[$($crate::common::templates::Template {
            path: $path,
            source: include_str!(concat!("templates/", $path)),
            kind: $crate::project::FileKind::$kind,
        }),*]
    };
}
pub(crate) use templates;

/// The templates of one folder.
#[derive(Debug, Hash)]
pub struct EngineTemplates {
    /// The C++ namespace of the operator.
    pub namespace: &'static str,
    /// The files that an entrant may change in the competition's template.
    pub entrant: &'static [Template],
    /// The other files that the library is built from.
    pub library: &'static [Template],
    /// Those that become no file of their own: they are included, or fill another's blocks.
    pub parts: &'static [Template],
}

pub const COMMON: EngineTemplates = EngineTemplates {
    namespace: "ops_hccl",
    entrant: templates![HostSource "op_host/operator.cc"],
    library: templates![
        Other "CMakeLists.txt",
        Script "build.sh",
        Cpp "include/common.h",
        Cpp "include/hccl.h",
        Cpp "include/log.h",
        Other "op_host/CMakeLists.txt",
    ],
    parts: templates![
        Cpp "include/fraction.inc",
        Cpp "include/sizes.inc",
        Cpp "include/timeout.inc",
        Other "library.cmake",
        Cpp "op_host/call.inc",
        Cpp "op_host/channels.inc",
        Cpp "op_host/cluster.inc",
        Cpp "op_host/handover.inc",
        Cpp "op_host/names.inc",
        Cpp "op_host/scratch.inc",
        Cpp "op_host/survey.inc",
        Cpp "op_host/symmetry.inc",
        Cpp "op_host/tables.inc",
        Cpp "op_host/variants.inc",
        Other "plans.md",
        Other "usage.md",
    ],
};

/// What a whole project has beside its library.
pub const TOOLS: &[Template] = templates![
    Script "run.sh",
    Other "shim/CMakeLists.txt",
    Cpp "shim/shim.cc",
    Other "test/CMakeLists.txt",
    Cpp "test/harness.h",
    Cpp "test/main.cc",
];

impl EngineTemplates {
    fn all(&self) -> impl Iterator<Item = &'static Template> + use<> {
        [self.entrant, self.library, self.parts].into_iter().flatten()
    }
}

/// All templates of an operator for one engine.
pub fn all_templates(engine: &EngineTemplates) -> impl Iterator<Item = &'static Template> + use<> {
    COMMON.all().chain(TOOLS).chain(engine.all())
}

/// Fills in templates for one engine.
pub struct TemplateSet(Environment<'static>);

impl TemplateSet {
    /// `more` are further templates that belong to no engine.
    pub fn new(engine: &'static EngineTemplates, more: &'static [Template]) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
        environment.set_syntax(syntax.map_err(internal)?);
        environment.set_loader(move |name| {
            let common = || COMMON.all().chain(TOOLS).chain(more);
            let found = match name.strip_prefix("common/") {
                Some(path) => common().find(|template| template.path == path),
                None => engine.all().chain(common()).find(|template| template.path == name),
            };
            Ok(found.map(|template| template.source.to_owned()))
        });
        Ok(Self(environment))
    }

    pub fn fill(&self, template: &Template, context: &Value) -> Result<File, Error> {
        let text = self.0.get_template(template.path).and_then(|it| it.render(context.clone()));
        let (path, kind) = (template.path.to_owned(), template.kind);
        Ok(File { path, text: text.map_err(internal)?, kind })
    }
}

fn internal(error: minijinja::Error) -> Error {
    Error::Refused(format!("internal error in a template: {error}"))
}
