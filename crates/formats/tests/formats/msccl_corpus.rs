//! Files that MSCCLang wrote and RCCL ships, and broken copies of them, with known verdicts.

use std::collections::BTreeMap;
use std::fs;

use hcclang_formats::ReadError;

use crate::machine::{Outcome, run};
use crate::{in_repository, load, only_plan, written};

#[test]
#[ignore = "needs ../shared"]
fn the_corpus_imports_as_its_verdicts_say() {
    let folder = in_repository("../shared/data/msccl");
    let verdicts = fs::read_to_string(folder.join("verdicts.json")).unwrap();
    let verdicts: BTreeMap<String, serde_json::Value> = serde_json::from_str(&verdicts).unwrap();
    assert!(!verdicts.is_empty());
    for (name, expected) in verdicts {
        let verdict = expected["verdict"].as_str().unwrap();
        let loaded = load(&fs::read_to_string(folder.join(&name)).unwrap());
        if verdict == "malformed" {
            assert!(matches!(loaded, Err(ReadError::Malformed(_))), "{name}");
            continue;
        }
        let loaded = loaded.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(
            !loaded.runtime_warnings.iter().any(|warning| warning.contains("large sizes")),
            "{name}"
        );
        for plan in loaded.plans {
            match (verdict, run(&plan)) {
                ("ok", Outcome::Right)
                | ("wrong-result", Outcome::Wrong)
                | ("deadlock", Outcome::Stuck)
                | ("race", Outcome::Right | Outcome::Wrong) => {}
                (_, outcome) => panic!("{name} should be {verdict}, but its run is {outcome:?}"),
            }
            assert!(written(&plan).iter().all(|text| only_plan(text) == plan), "{name}");
        }
    }
}
