//! Plan files and MSCCL files that each have one fault.

use hcclang_check::{CheckError, check, check_cluster, check_symmetric};
use hcclang_formats::{ReadError, read, read_symmetric};
use hcclang_ir::{
    BufferId, CallSizes, DataType, Evidence, Fault, FaultCode, Flag, FlagKind, Interrupt, Operator,
    Plan,
};
use hcclang_simulate::{Inputs, run_values};
use hcclang_topology::Topology;

use super::{Finding, first_finding};

const GENERIC: &str = r#"grain="2""#;
const AICPU: &str = r#"grain="2" target="aicpu""#;
const CCU: &str = r#"grain="2" target="ccu""#;
const FLAT: &str = r#"grain="4" counts="multiples""#;

const COPY: &str = "copy 0:input[0] 0:output[0]";
const RECEIVE: &str = "signal 0 ready; wait 0 0; copy 1:slot0[0] 1:output[0]";

/// One step of a Plan file, from `signal PEER FLAG`, `copy SRC DST KEY=VALUE` and the like.
fn step(text: &str) -> String {
    match Vec::from_iter(text.split_whitespace())[..] {
        [] => String::new(),
        ["signal", peer, flag] => format!(r#"<signal to="{peer}" flag="{flag}"/>"#),
        ["wait", peer, flag] => format!(r#"<wait from="{peer}" flag="{flag}"/>"#),
        [op, src, dst] => step(&format!("{op} {src} {dst} piece=0..1")),
        [op, src, dst, attribute] => {
            let (key, value) = attribute.split_once('=').unwrap();
            let piece = if key == "piece" { "" } else { r#"piece="0..1""# };
            format!(r#"<{op} src="{src}" dst="{dst}" {key}="{value}" {piece}/>"#)
        }
        _ => format!("<{}/>", text.trim()),
    }
}

/// An AllReduce with one slot on each rank. `|` separates a rank's queues, and `;` their steps.
fn file(header: &str, ranks: &[&str]) -> String {
    let queue =
        |steps: &str| format!("<queue>{}</queue>", String::from_iter(steps.split(';').map(step)));
    let rank = |queues: &&str| {
        format!(
            r#"<rank><slot width="1"/>{}</rank>"#,
            String::from_iter(queues.split('|').map(queue))
        )
    };
    format!(
        r#"<plan format="hcclang-plan" version="2" name="case" {header}><collective kind="allreduce" ranks="{}"/>{}</plan>"#,
        ranks.len(),
        String::from_iter(ranks.iter().map(rank))
    )
}

/// A send from rank 0 to rank 1, for the AICPU.
fn send(ranks: &[&str]) -> String {
    let with_pair =
        file(AICPU, ranks).replacen("/>", r#"><pair from="0" to="1"/></collective>"#, 1);
    with_pair.replace("allreduce", "sendrecv")
}

/// The same on a cluster, as one write with this further attribute.
fn write_on(cluster: Topology, attribute: &str) -> Finding {
    let sender = format!("wait 1 ready; copy 0:input[0] 1:slot0[0] {attribute}; signal 1 0");
    on_cluster(cluster, &[&sender, RECEIVE])
}

/// A send on a cluster. The ranks that are not given are idle.
fn on_cluster(cluster: Topology, ranks: &[&str]) -> Finding {
    let mut ranks = ranks.to_vec();
    ranks.resize(cluster.ranks() as usize, "");
    let interrupt = Interrupt::default();
    let proved = check(plan(&send(&ranks)).unwrap().into(), &interrupt).unwrap();
    first_finding(check_cluster(&proved, &cluster, &interrupt).unwrap(), Vec::new())
}

fn plan(text: &str) -> Result<Plan, Vec<Fault>> {
    match read("algo.xml", text, 0, &Interrupt::default()) {
        Ok(mut loaded) => Ok(loaded.plans.remove(0)),
        Err(ReadError::Malformed(faults)) => Err(faults),
        Err(error) => panic!("{error}"),
    }
}

fn checked(text: &str) -> Finding {
    match plan(text).map(|plan| check(plan.into(), &Interrupt::default())) {
        Ok(Ok(proved)) => first_finding(Vec::new(), proved.report().warnings.clone()),
        Err(faults) | Ok(Err(CheckError::Faults(faults))) => first_finding(faults, Vec::new()),
        Ok(Err(error)) => panic!("{error}"),
    }
}

/// A copy of two slices, among four that turn with the ranks.
fn torn_piece() -> Finding {
    let symmetry = r#"ranks="4"/><symmetry parts="4"><axis stride="1" length="4"/><stripe start="0" end="4" strides="1"/></symmetry>"#;
    let text = file(r#"grain="4""#, &[&format!("{COPY} piece=0..1/2")]);
    let text = text.replace(r#"ranks="1"/>"#, symmetry).replace(r#"version="2""#, r#"version="4""#);
    let plan = read_symmetric("algo.xml", &text, 0, &Interrupt::default()).unwrap().plans.remove(0);
    let Err(CheckError::Faults(faults)) = check_symmetric(plan.into(), &Interrupt::default())
    else {
        panic!("the Plan has no fault")
    };
    first_finding(faults, Vec::new())
}

/// A right MSCCL file, with the first occurrence of a text replaced.
fn msccl(old: &str, new: &str) -> String {
    let text = include_str!("broadcast.xml");
    assert!(plan(text).is_ok() && text.contains(old));
    text.replacen(old, new, 1)
}

pub fn provoke(code: FaultCode) -> Option<Finding> {
    use FaultCode::*;
    let alone = |queues: &str| file(GENERIC, &[queues]);
    let preset = |name| Topology::preset(name).unwrap();
    let text = match code {
        InconsistentHeader => alone(COPY).replace(r#"ranks="1""#, r#"ranks="2""#),
        PlanTooLarge => alone(COPY).replace(r#"width="1""#, r#"width="2""#),
        BrokenSymmetry => return Some(torn_piece()),
        MissingQueue => alone("").replace("<queue></queue>", ""),
        TooManyQueues => file(CCU, &["||"]),
        UnbracketedQueue => file(AICPU, &[&format!("| {COPY}; signal 0 0")]),
        InvalidPeer => alone("signal 1 0"),
        UnsupportedFlag => file(AICPU, &[&format!("{COPY} done=0")]),
        TooManyFlags => file(AICPU, &["signal 1 2", ""]),
        InvalidTransfer => alone(&format!("{COPY} piece=0..2")),
        OverlappingTransfer => file(FLAT, &["copy 0:output[0] 0:output[0]+1/4 piece=0..1/2"]),
        UnsupportedTransfer => file(AICPU, &["copy 1:slot0[0] 2:slot0[0]", "", ""]),
        UnknownBuffer => alone("copy 0:input[0] 0:slot1[0]"),
        UnsharedBuffer => file(AICPU, &["copy 1:input[0] 0:output[0]", ""]),
        OutOfBounds => alone("copy 0:input[1] 0:output[0]"),
        MisplacedPiece => alone("copy 0:input[0] 0:output[0]+1/2 piece=0..1/2"),
        SplitElement => file(
            r#"grain="4" counts="exactly" count="1" element-bytes="4""#,
            &["reduce 0:input[0] 0:output[0] piece=0..1/2"],
        ),
        MissingPath => return Some(write_on(preset("950:2"), "layer=7")),
        DefaultLinkDown => return Some(write_on(preset("950:2+1").down("0-1").unwrap(), "")),
        AliasedLayers => {
            let write = |layer| format!("copy 0:input[0] 1:slot0[0] layer={layer}");
            let sender = format!("wait 1 ready; {}; {}; signal 1 0", write(0), write(1));
            return Some(on_cluster(preset("a3:4+1"), &[&sender, RECEIVE]));
        }
        TooManyNotifies => {
            // Each of 46 threads waits for 180 flags.
            let steps = |op: &str, flags: std::ops::Range<u32>| {
                String::from_iter(flags.map(|flag| format!("{op} 0 {flag};")))
            };
            let thread = |n: u32| {
                format!("| {} signal 0 {}", steps("wait", n * 180..n * 180 + 180), 9000 + n)
            };
            let sender = format!(
                "wait 1 ready; copy 0:input[0] 1:slot0[0]; signal 1 0; {} {} {}",
                steps("signal", 0..46 * 180),
                steps("wait", 9000..9046),
                String::from_iter((0..46).map(thread))
            );
            return Some(on_cluster(preset("a2:2"), &[&sender, RECEIVE]));
        }
        RoceUnsupportedTransfer => return Some(write_on(preset("a2:2x1"), "layer=1")),
        RoceUnsignalledWrite => {
            let ranks = [
                "wait 1 ready; wait 2 ready; copy 0:input[0] 0:slot0[0]; copy 0:slot0[0] 1:slot0[0] layer=1; signal 2 0",
                "signal 0 ready; wait 2 0; copy 1:slot0[0] 1:output[0]",
                "signal 0 ready; wait 0 0; signal 1 0",
            ];
            return Some(on_cluster(preset("a2:3x1"), &ranks));
        }
        CcuTwoChannels => file(
            CCU,
            &["copy 0:input[0] 1:slot0[0] layer=0; copy 0:input[0] 1:output[0] layer=1", ""],
        ),
        CcuSharedPeer => file(CCU, &["signal 1 0 | wait 0 0; signal 1 1; signal 0 1", ""]),
        CcuUnfinishedTransfer => file(CCU, &[&format!("{COPY} done=32; launch")]),
        CcuResourcesExceeded => {
            let signals = String::from_iter((1..200).map(|peer| format!("signal {peer} 0;")));
            file(CCU, &[vec![&*signals], vec![""; 199]].concat())
        }

        MscclInvalidSize => msccl(r#"nchunksperloop="2""#, r#"nchunksperloop="0""#),
        MscclInvalidId => msccl(r#"<step s="0""#, r#"<step s="1""#),
        MscclInvalidChannel => msccl(r#"chan="0""#, r#"chan="1""#),
        MscclSharedConnection => msccl("</tb>", r#"</tb><tb id="1" send="1" recv="-1" chan="0"/>"#),
        MscclInvalidDependency => msccl(r#"depid="-1" deps="-1""#, r#"depid="1" deps="0""#),
        MscclUnmatchedMessage => msccl(r#"type="r""#, r#"type="nop""#),
        MscclSizeMismatch => msccl(r#"cnt="2""#, r#"cnt="1""#),

        WaitCycle => file(GENERIC, &["wait 1 0; signal 1 0", "wait 0 0; signal 0 0"]),
        UnsignalledWait => file(GENERIC, &["wait 1 0", ""]),
        StuckRun => {
            let plan = plan(&file(GENERIC, &["wait 1 0", ""])).unwrap();
            let (call, inputs) = (CallSizes::uniform(&plan.collective, 4, 4), Inputs::Seeded(0));
            let run = run_values(
                &plan,
                &call,
                DataType::Fp32,
                Operator::Sum,
                inputs,
                &Interrupt::default(),
            );
            return Some(first_finding(Vec::from_iter(run.unwrap().fault), Vec::new()));
        }
        FlagSetTwice => file(GENERIC, &["signal 1 0; signal 1 0", "wait 0 0; wait 0 0"]),
        FlagLeftSet => file(GENERIC, &["signal 1 0", ""]),

        UnorderedAccesses => {
            alone(&format!("signal 0 0; {COPY}; wait 0 1 | wait 0 0; {COPY}; signal 0 1"))
        }
        AccessBeforeEntry => alone(&format!("wait 0 0 | {COPY}; signal 0 0")),
        AccessAfterExit => alone(&format!("signal 0 0 | wait 0 0; {COPY}")),
        CompetingWaits => alone(
            "signal 0 0; wait 0 1; signal 0 0; wait 0 2 | wait 0 0; signal 0 1 | wait 0 0; signal 0 2",
        ),
        OverlapsPreviousCall => alone(&format!("{COPY}; wait 0 0 | signal 0 0")),
        OverlapsNextCall => alone(&format!("{COPY}; signal 0 0 | wait 0 0")),
        ExitBeforeEntry => {
            let (stream, block) = (
                "launch; signal 0 0; wait 0 1",
                "wait 0 0; copy 0:input[0] 1:slot0[0]; signal 1 0; signal 0 1",
            );
            let receiver = "launch; signal 1 0; wait 1 1 | wait 1 0; wait 0 0; copy 1:slot0[0] 1:output[0]; signal 1 1";
            send(&[&format!("{stream} | {block}"), receiver])
                .replace("aicpu", "aiv")
                .replace(r#"version="2""#, r#"version="3""#)
        }
        NeedsBarrier => {
            file(r#"grain="1" origin="imported""#, &[&format!("{COPY}; wait 0 0 | signal 0 0")])
        }
        UnorderedPosts => send(&[
            "wait 1 ready; signal 0 0; wait 0 1; signal 1 0 | wait 0 0; copy 0:input[0] 1:slot0[0]; signal 0 1",
            RECEIVE,
        ]),

        MissingContribution => file(GENERIC, &[COPY, "copy 1:input[0] 1:output[0]"]),
        DuplicateContribution => alone(&format!("{COPY}; reduce 0:input[0] 0:output[0]")),
        MisplacedData => {
            file(FLAT, &[&format!("{COPY}; copy 0:input[0] 0:output[0]+1/2 piece=0..1/2")])
        }
        UndefinedData => alone("copy 0:slot0[0] 0:output[0]"),
        UnwrittenOutput => alone(""),
        InputChanged => alone(&format!("{COPY}; reduce 0:output[0] 0:input[0]")),
        _ => return None,
    };
    Some(checked(&text))
}

#[test]
fn a_fault_carries_its_steps_flags_memory_and_limits() {
    let facts = |code| {
        let fault = provoke(code).unwrap().0;
        (Vec::from_iter(fault.labels.iter().filter_map(|label| label.step)), fault.evidence)
    };
    let flag =
        |index| Evidence::Flag { rank: 0, flag: Flag { peer: 1, kind: FlagKind::Plain, index } };
    let output = |units| Evidence::Memory { rank: 0, buffer: BufferId::OUTPUT, units };
    let limit = Evidence::Limit { needed: 3, available: 2 };
    assert_eq!(facts(FaultCode::TooManyQueues), (vec![], vec![limit.clone()]));
    assert_eq!(facts(FaultCode::TooManyFlags), (vec![(0, 0, 0)], vec![flag(2), limit]));
    assert_eq!(facts(FaultCode::FlagSetTwice), (vec![(0, 0, 1), (0, 0, 0)], vec![flag(0)]));
    assert_eq!(
        facts(FaultCode::UnorderedAccesses),
        (vec![(0, 1, 1), (0, 0, 1)], vec![output(0..2)])
    );
    assert_eq!(facts(FaultCode::MisplacedData), (vec![(0, 0, 1)], vec![output(2..4)]));
}
