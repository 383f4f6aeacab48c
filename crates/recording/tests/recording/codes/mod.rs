//! Provokes every fault code, and compares what is printed with the example in `docs/faults.md`.
//!
//! Run with `HCCLANG_BLESS=1` to write the examples anew.

mod aiv;
mod logs;
mod one_sided;
mod plans;

use std::fs;

use hcclang_check::{Excerpt, Severity, render};
use hcclang_ir::{Fault, FaultCode};

/// The first fault that an input gives or, if it has none, its first warning.
type Finding = (Fault, Severity);

#[track_caller]
fn first_finding(faults: Vec<Fault>, warnings: Vec<Fault>) -> Finding {
    let faults = faults.into_iter().map(|fault| (fault, Severity::Error));
    let warnings = warnings.into_iter().map(|fault| (fault, Severity::Warning));
    faults.chain(warnings).next().expect("the input has a fault or a warning")
}

fn provoke(code: FaultCode) -> Finding {
    let found = plans::provoke(code).or_else(|| logs::provoke(code)).or_else(|| aiv::provoke(code));
    let found = found.or_else(|| one_sided::provoke(code));
    found.unwrap_or_else(|| panic!("no input provokes {code}"))
}

fn printed((fault, severity): &Finding) -> String {
    render(fault, *severity, &|source| Excerpt { path: source.file.clone(), line: None })
}

#[test]
fn every_code_is_provoked_and_the_manual_shows_its_output() {
    const EXAMPLE: &str = "```text\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/faults.md");
    let page = fs::read_to_string(path).unwrap();
    let mut sections = page.split("\n### ");
    let mut current = sections.next().unwrap().to_owned();
    let sections = Vec::from_iter(sections);
    let documented = Vec::from_iter(sections.iter().map(|section| section.lines().next().unwrap()));
    assert_eq!(documented, Vec::from_iter(FaultCode::ALL.iter().map(|code| code.name())));

    for (&code, section) in FaultCode::ALL.iter().zip(sections) {
        let finding = provoke(code);
        assert_eq!(finding.0.code, code, "{}", printed(&finding));
        let verdict = current.rsplit("\n## ").next().unwrap().lines().next().unwrap();
        assert_eq!(verdict, code.verdict().to_string(), "{code} is under the wrong heading");
        let (explanation, rest) = section.split_once(EXAMPLE).unwrap();
        let after = &rest[rest.find("```").unwrap()..];
        current += &format!("\n### {explanation}{EXAMPLE}{}\n{after}", printed(&finding));
    }
    if std::env::var_os("HCCLANG_BLESS").is_some_and(|value| value == "1") {
        return fs::write(path, current).unwrap();
    }
    for (shown, actual) in page.split("\n### ").zip(current.split("\n### ")) {
        assert_eq!(shown, actual, "run this test with HCCLANG_BLESS=1 to rewrite the examples");
    }
}

#[test]
fn a_nested_fault_is_printed_without_its_verdict() {
    let (fault, severity) = provoke(FaultCode::UnimplementedCall);
    assert_eq!(severity, Severity::Nested);
    let nested = printed(&(fault.clone(), severity));
    assert_eq!(printed(&(fault, Severity::Error)), format!("error[failed]: {nested}"));
}
