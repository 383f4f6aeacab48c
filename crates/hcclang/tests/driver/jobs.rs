//! Jobs and overlap, from Rust.

use std::time::Duration;

use hcclang::{
    Cluster, CollectiveKind, DataType, Job, JobCall, JobTask, MatrixProduct, Options, ProductSide,
    job_to_json, load_job, parse_job, predict, predict_job, save_job, tune_job,
};

const FROZEN: &str = include_str!("../../../formats/tests/formats/samples/job-v1.json");

fn on(cluster: &str) -> Options {
    Options { topology: vec![Cluster::load(cluster).unwrap()], ..Options::default() }
}

#[test]
fn the_frozen_job_is_written_as_it_is_read() {
    assert_eq!(job_to_json(&parse_job(FROZEN).unwrap()), FROZEN);
}

#[test]
fn a_job_is_built_saved_predicted_and_tuned() {
    let tree = JobCall {
        algorithm: Some("tree".into()),
        ..JobCall::new(CollectiveKind::AllReduce, 8 << 20)
    };
    let tasks = vec![
        JobTask::call("gradients", tree).in_group("dp").asynchronous(),
        JobTask::compute("backward", Duration::from_micros(100)),
        JobTask::compute("update", Duration::from_micros(50)).after("gradients"),
    ];
    let job = Job { layout: Some("tp=2,dp=4".into()), tasks, ..Job::default() };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.json");
    save_job(&job, &path).unwrap();

    let options = on("a2:8");
    let step = predict_job(&load_job(&path).unwrap(), &[], &options).unwrap();
    assert!((step.compute_us - 150.0).abs() < 1e-6);
    assert!((step.time_us - step.tasks[0].alone_us - 50.0).abs() < 1e-6);
    assert_eq!(step.blamed_call.as_deref(), Some("gradients"));

    let tuning = tune_job(&job, &[], &options).unwrap();
    assert!(tuning.time_us < step.time_us);
    assert_eq!(predict_job(&tuning.job, &[], &options).unwrap().time_us, tuning.time_us);
}

#[test]
fn a_products_shape_gives_the_size_and_its_time() {
    let product = MatrixProduct::parse(ProductSide::After, "1024x512x2048@100TFLOPS").unwrap();
    let options = Options { product: Some(product), dtype: DataType::Bf16, ..on("a2:2") };
    let overlap = &predict(&["allgather/mesh".into()], &options).unwrap().overlaps[0];
    assert_eq!((overlap.size, overlap.best.rows.iter().sum::<u64>()), (1 << 20, 512));
    assert!((overlap.product_us - 21.475).abs() < 1e-3);
}
