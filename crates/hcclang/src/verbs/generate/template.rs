//! An entrant's copy of the competition's template.

use std::path::{Path, PathBuf};

use hcclang_backends::{BACKENDS, Backend, CompetitionTemplate, File, FileKind};
use hcclang_files::normalized;

use crate::error::{Result, refuse};
use crate::folder::{paths_in, text_or_nothing};
use crate::text::listed;

/// The back end whose template a folder is a copy of.
pub fn backend_of(folder: &Path) -> Result<&'static dyn Backend> {
    let marks =
        BACKENDS.into_iter().filter_map(|it| Some((it, it.competition_template()?.marks[0])));
    let Some((backend, _)) = marks.clone().find(|(_, mark)| folder.join(mark).is_file()) else {
        let marks = Vec::from_iter(marks.map(|(_, mark)| mark)).join(" nor ");
        refuse!("{}: this is no copy of a template: it has neither {marks}", folder.display())
    };
    Ok(backend)
}

/// The back end's template, of which the folder must be a copy.
pub fn require_copy(folder: &Path, backend: &dyn Backend) -> Result<CompetitionTemplate> {
    let Some(template) = backend.competition_template() else {
        refuse!(
            "the competition has no template for target {}; give -o DIR for a whole project",
            backend.target()
        );
    };
    if let Some(missing) = template.marks.iter().find(|mark| !folder.join(mark).is_file()) {
        let (folder, engine) = (folder.display(), backend.target().name.to_uppercase());
        refuse!("{folder}: this is no copy of the {engine} template: it has no {missing}");
    }
    Ok(template)
}

/// Where a generated file goes. The operator's own file takes the name that the template builds.
pub fn path_of(file: &File, folder: &Path, template: CompetitionTemplate) -> Result<PathBuf> {
    let path = normalized(folder.join(&file.path));
    let (FileKind::HostSource, Some(host)) = (file.kind, path.parent()) else { return Ok(path) };
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut sources = paths_in(host);
    sources.retain(|it| {
        it.extension().is_some_and(|suffix| suffix == "cc")
            && !template.host_helpers.iter().any(|helper| it.ends_with(helper))
    });
    let cmake = text_or_nothing(&host.join("CMakeLists.txt"));
    let is_built = |source: &PathBuf| words(&cmake, ".").any(|word| word == name(source));
    if sources.iter().any(is_built) {
        sources.retain(is_built);
    }
    match &sources[..] {
        [only] => Ok(only.clone()),
        _ if sources.is_empty() || sources.contains(&path) => Ok(path),
        _ => {
            let names = listed(sources.iter().map(name));
            refuse!("{}: cannot tell which of {names} is the operator's file", host.display())
        }
    }
}

/// The symbols that the template's header does not declare.
pub fn undeclared<'a>(folder: &Path, symbols: &'a [String]) -> Vec<&'a String> {
    let header = text_or_nothing(&folder.join("include/hccl.h"));
    symbols.iter().filter(|symbol| words(&header, "").all(|word| word != *symbol)).collect()
}

/// The identifiers in a text, which may also contain the `extra` characters.
fn words<'a>(text: &'a str, extra: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(move |c: char| !c.is_alphanumeric() && c != '_' && !extra.contains(c))
}
