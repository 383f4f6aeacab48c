//! `calibrate`.

mod advice;
mod file;
mod inputs;
mod result;

use std::path::{Path, PathBuf};

use hcclang_calibration::{Fit, Sample, fit};
use hcclang_ir::{Interrupt, parallel_map};
use hcclang_report::CalibrationPoint;
use hcclang_simulate::{PredictError, TimeEstimate};
use hcclang_topology::{CalibrationData, Cluster, FigureKey, FigureUnit, Topology};

pub use result::{CalibratedTime, Calibration, FittedFigure};

use crate::engine::{choose_target, require_engine};
use crate::error::{Result, refuse};
use crate::options::{Options, writable};
use crate::source::AlgorithmSource;
use crate::text::{MICRO, as_warnings};
use inputs::{Measured, MeasuredInputs};

/// Fits a cluster's figures to measured times, and writes a cluster file to `options.output`.
///
/// `logs` are outputs of hccl_test, nccl-tests or a generated test program, or msprof's communication
/// files. `options.collective` says what a log does not. `algorithm` is what ran, if that was not the
/// library's own choice. Figures that the cluster's options override are kept.
pub fn calibrate(
    logs: &[PathBuf],
    algorithm: Option<&AlgorithmSource>,
    options: &Options,
) -> Result<Calibration> {
    let Some(cluster) = options.cluster()? else {
        refuse!("give --topology, the cluster on which the times were measured")
    };
    if logs.is_empty() {
        refuse!("give at least one file of measured times");
    }
    let outputs = writable([&options.output, &options.html])?;
    hcclang_files::require_not_inputs(
        &outputs,
        &Vec::from_iter(logs.iter().map(PathBuf::as_path)),
    )?;
    options.require_not_inputs(&outputs, None)?;
    options
        .output
        .as_deref()
        .filter(|_| !options.force)
        .map(file::require_replaceable)
        .transpose()?;
    require_engine(Some(cluster), options.target)?;
    let (context, mut remarks) = (&options.context, cluster.warnings().to_vec());
    let target =
        choose_target(options.target, std::slice::from_ref(cluster), &mut remarks, context)?;
    let mut inputs = MeasuredInputs::read(logs, algorithm, target, &mut remarks, options)?;
    let found = fit_and_compile(&mut inputs, cluster, algorithm, options)?;
    if found.figures.iter().all(|figure| figure.key == FigureKey::Residual) {
        refuse!(
            "these times depend on no figure of {} that can be fitted; a link whose bandwidth a cluster file states has none",
            cluster.name()
        );
    }
    let data = CalibrationData {
        correlations: found.correlations.clone(),
        library_times: inputs.library_times(cluster, options.op),
    };
    let fitted = cluster.with_figures(&[&found.figures[..], &found.unfixed].concat())?;
    let fitted = fitted.with_calibration(data.clone());
    let results = context
        .run("predicting", |it| compare(&inputs.measured(), &found.times_before, &fitted, it))?;
    let advice = advice::for_fit(&found, cluster, &inputs.measured());
    let calibration =
        Calibration { advice, ..report(cluster, target.name, &found, results, remarks) };

    let mut files = Vec::new();
    files.extend(
        options.output.as_deref().map(|path| (path, file::text(cluster, &found, &data, path))),
    );
    files.extend(options.html.as_deref().map(|path| (path, page(&calibration))));
    let files =
        Vec::<(&Path, &str)>::from_iter(files.iter().map(|(path, text)| (*path, text.as_str())));
    context.write(|| hcclang_files::write_texts(&files))?;
    Ok(calibration)
}

/// Fits the figures, and again if they make the compiler order a Plan's steps differently. The inputs
/// end with the Plans that `predict` would time for the result.
fn fit_and_compile(
    inputs: &mut MeasuredInputs,
    cluster: &Cluster,
    algorithm: Option<&AlgorithmSource>,
    options: &Options,
) -> Result<Fit> {
    let (topologies, mut fits_left) = ([(**cluster).clone()], 3);
    loop {
        let samples = Vec::from_iter(inputs.measured().into_iter().map(|it| it.sample));
        let found = options.context.run("fitting", |it| {
            fit(&topologies, &samples, |figure| !figure.is_overridden(), it)
        })?;
        let fitted =
            Options { topology: vec![cluster.with_fitted(&found.figures)?], ..options.clone() };
        fits_left -= 1;
        if !inputs.compile(algorithm, &mut Vec::new(), &fitted)? || fits_left == 0 {
            return Ok(found);
        }
    }
}

fn compare(
    measured: &[Measured],
    times_before: &[f64],
    after: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<CalibratedTime>, PredictError> {
    let timed = parallel_map(measured, |it| it.sample.observed.time(after, interrupt));
    let mut results = Vec::new();
    for ((it, before), timed) in measured.iter().zip(times_before).zip(timed) {
        let Measured { name, bytes, sample: Sample { seconds, .. } } = it;
        let (time, sensitivity) = timed?;
        let range = TimeEstimate { time, sensitivity, bound: 0.0 }.range(after);
        results.extend(seconds.iter().map(|measured| CalibratedTime {
            name: name.clone(),
            bytes: *bytes,
            measured_us: measured * MICRO,
            time_us: time * MICRO,
            range_us: range.map(|time| time * MICRO),
            before_us: before * MICRO,
        }));
    }
    Ok(results)
}

fn report(
    cluster: &Cluster,
    target: &'static str,
    fit: &Fit,
    results: Vec<CalibratedTime>,
    mut remarks: Vec<String>,
) -> Calibration {
    /// Above this residual, the logs are more likely described wrongly than noisy.
    const POOR_FIT: f64 = 25.0;
    /// The same holds if a rate comes out so many times as high as it was.
    const IMPLAUSIBLE: f64 = 2.5;
    let (residuals, figures): (Vec<_>, Vec<_>) =
        fit.figures.iter().partition(|it| it.key == FigureKey::Residual);
    let residual_percent = residuals.first().map_or(0.0, |it| it.value);
    if residual_percent > POOR_FIT {
        remarks.push("the model follows these times poorly; check --topology, --collective and --target, and that one engine ran all sizes".to_owned());
    }
    for figure in figures.iter().filter(|it| it.unit == FigureUnit::GigabytesPerSecond) {
        let before = cluster.figure(figure.key).filter(|it| figure.value > IMPLAUSIBLE * it.value);
        remarks.extend(before.map(|before| {
            let factor = figure.value / before.value;
            format!("{} is fitted to {factor:.1} times its value; check that the logs are of this cluster and collective", figure.name)
        }));
    }
    let figures = figures.into_iter().map(|figure| FittedFigure {
        name: figure.name,
        unit: figure.unit.name(),
        before: cluster.figure(figure.key).map_or(0.0, |before| before.value),
        value: figure.value,
        spread: figure.spread,
        only_together: fit.only_together.contains(&figure.key),
    });
    Calibration {
        topology: cluster.name().to_owned(),
        ranks: cluster.ranks(),
        target,
        results,
        fitted: figures.collect(),
        not_fitted: fit.unfixed.iter().map(|figure| figure.name).collect(),
        advice: Vec::new(),
        residual_percent,
        warnings: as_warnings(&remarks),
    }
}

fn page(calibration: &Calibration) -> String {
    let points = calibration.results.iter().map(|it| CalibrationPoint {
        name: &it.name,
        bytes: it.bytes,
        measured: it.measured_us / MICRO,
        before: it.before_us / MICRO,
        predicted: it.time_us / MICRO,
        range: it.range_us.map(|time| time / MICRO),
    });
    hcclang_report::calibration_html(
        &calibration.topology,
        &calibration.findings(),
        &Vec::from_iter(points),
    )
}
