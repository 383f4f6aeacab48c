//! Jobs in files. A file's paths start at its folder, and a loaded job's at the working directory.

use std::path::{Path, PathBuf};

use hcclang_files::{normalized, read_text, relative_to};
use hcclang_formats::{CallSize, Job, MAX_JOB_BYTES, TaskWork, job_to_json, read_job};
use hcclang_topology::{ClusterSource, parse_members};

use crate::error::{Result, usage};

/// Reads a job file.
pub fn load_job(path: impl AsRef<Path>) -> Result<Job> {
    let path = normalized(path);
    let mut job = parse_named(&path.to_string_lossy(), &read_text(&path, MAX_JOB_BYTES)?)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    move_paths(&mut job, |file| normalized(folder.join(file)));
    Ok(Job { file: Some(path), ..job })
}

/// Reads the text of a job file.
pub fn parse_job(text: &str) -> Result<Job> {
    parse_named("<text>", text)
}

fn parse_named(name: &str, text: &str) -> Result<Job> {
    read_job(name, text, |ranks| parse_members(ranks).map_err(|it| it.to_string())).map_err(usage)
}

/// Writes a job file, in one step.
pub fn save_job(job: &Job, path: impl AsRef<Path>) -> Result<()> {
    let (path, mut job) = (path.as_ref(), job.clone());
    let folder = normalized(path.parent().unwrap_or(Path::new("")));
    move_paths(&mut job, |file| match file.is_absolute() {
        true => file.to_owned(),
        false => relative_to(file, &folder),
    });
    Ok(hcclang_files::write_text(path, &job_to_json(&job))?)
}

/// Whether a source is meant as a job: a file that can be read, or the text of one.
pub fn is_job(source: &Path) -> bool {
    source.to_str().is_some_and(hcclang_formats::is_job)
        || read_text(source, MAX_JOB_BYTES).is_ok_and(|text| hcclang_formats::is_job(&text))
}

/// Whether a call's algorithm is a file's path. A family or a library name has no suffix.
pub(super) fn is_path(algorithm: &str) -> bool {
    algorithm.contains('.') || (algorithm.contains('/') && !hcclang_algorithms::is_name(algorithm))
}

/// The files that its calls name as their algorithms.
pub fn algorithm_files(job: &Job) -> Vec<String> {
    let names = job.tasks.iter().filter_map(|task| match &task.work {
        TaskWork::Call(call) => call.algorithm.clone().filter(|name| is_path(name)),
        _ => None,
    });
    crate::text::distinct(names)
}

fn move_paths(job: &mut Job, moved: impl Fn(&Path) -> PathBuf) {
    let rename = |name: &mut String| *name = moved(Path::new(name)).display().to_string();
    let is_file = |name: &&mut String| matches!(name.as_str().into(), ClusterSource::File(_));
    job.topology.iter_mut().filter(is_file).for_each(rename);
    for task in &mut job.tasks {
        let TaskWork::Call(call) = &mut task.work else { continue };
        call.algorithm.iter_mut().filter(|name| is_path(name)).for_each(rename);
        if let CallSize::CountsFile(path) = &mut call.size {
            *path = moved(path);
        }
    }
}
