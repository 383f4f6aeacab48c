//! What is no Plan gets a message with its line and cause.

use fastrand::Rng;
use hcclang_formats::ReadError;

use crate::frozen::{CUSTOM, PAIRS, STEPS};
use crate::msccl::ring_all_reduce;
use crate::{assert_unreadable, edited, load};

#[test]
fn look_alikes_are_named() {
    for (text, line, cause) in [
        ("", 1, "the file is empty"),
        ("\u{feff} \n", 1, "the file is empty"),
        ("\nimport hcclang\n", 2, "neither XML nor JSON, as it starts with \"import hcclang\""),
        ("[1, 2]", 1, "a JSON list"),
        ("{\"version\": \"1.0\", \"server_list\": []}", 1, "JSON, but not a Plan"),
        ("{\"format\": \"other\"}", 1, "`format` is \"other\""),
        ("<!DOCTYPE html>\n<html></html>", 2, "root element <html>"),
        ("<plan floor=\"2\"/>", 1, "XML, but not a Plan"),
        ("<!-- only this -->", 1, "no element"),
    ] {
        assert_unreadable(text, line, cause);
    }
}

#[test]
fn a_newer_version_is_refused_whatever_else_it_holds() {
    let cause = "hcclang-plan version 5";
    assert_unreadable("<plan format='hcclang-plan' version='5'><new/></plan>", 1, cause);
    assert_unreadable(r#"{"ranks": 5, "format": "hcclang-plan", "version": 5}"#, 1, cause);
}

#[test]
fn both_syntaxes_refuse_the_same_values() {
    for (old, new, lines, cause) in [
        ("aicpu", "gpu", [1, 1], "unknown target \"gpu\""),
        ("\"any\"", "\"exactly\"", [1, 1], "missing field `count`"),
        ("\"any\"", "\"some\"", [1, 1], "unknown counts"),
        ("gather", "gossip", [2, 2], "unknown collective"),
        ("gather", "sendrecv", [2, 2], "sendrecv cannot be in place"),
        ("scratch", "disk", [4, 5], "unknown slot kind"),
        ("signal", "shout", [6, 8], "unknown step \"shout\""),
        ("pacing:2", "pacing", [8, 10], "expected a flag"),
        ("1/4..1/2", "1/4", [9, 11], "expected a piece"),
        ("1/4..1/2", "1/3..1/2", [9, 11], "1/3 of a block is not a whole number of units"),
        ("1/4..1/2", "1/0..1", [9, 11], "expected a fraction"),
        ("1/4..1/2", "0..999999999999999999", [9, 11], "a buffer has at most"),
        ("0:input[0]", "0:inbox[0]", [9, 11], "expected a place"),
        ("0:input[0]", "0:slot4294967295[0]", [9, 11], "expected a place"),
        ("0:input[0]", "0:input[0] 0:input[1]", [9, 11], "a copy has one place"),
        ("dst", "destination", [9, 11], "missing field `dst`"),
        ("ring.py:10", "ring.py", [9, 11], "expected a line"),
        ("slot1[2]", "slot1[9999999999999999999]", [11, 13], "a buffer has at most"),
    ] {
        for (text, line) in STEPS.into_iter().zip(lines) {
            assert_unreadable(&edited(text, old, new), line, cause);
        }
    }
}

#[test]
fn bad_xml_is_located() {
    let [steps, pairs, custom] = [STEPS[0], PAIRS[0], CUSTOM[0]];
    let entity = format!("<!DOCTYPE plan [<!ENTITY e \"aicpu\">]>{steps}");
    for (text, old, new, line, cause) in [
        (steps, "grain=\"8\"", "grain=\"0\"", 1, "`grain` must be from 1"),
        (steps, " grain=\"8\"", "", 1, "missing field `grain`"),
        (&entity, "\"aicpu\" origin", "\"&e;\" origin", 1, "entity"),
        (steps, "ranks=\"2\"", "ranks=\"99999\"", 2, "from 1 to 16384 ranks"),
        (steps, "<collective", "<rank", 2, "expected <collective> in <plan>, not <rank>"),
        (steps, "<slot", "<buffer", 4, "expected <slot> or <queue> in <rank>, not <buffer>"),
        (steps, "to=\"1\"", "to=\"-1\"", 6, "`to` must be a whole number"),
        (steps, "to=\"1\"", "to=\"1\" to=\"2\"", 6, "duplicated attribute"),
        (steps, "\"ready\"/>", "\"ready\">", 7, "expected </signal>"),
        (steps, "<wait", "oops <wait", 7, "not the text \"oops"),
        (steps, "blocks=\"2\"", "blocks=\"4000000000\"", 12, "at most 536870912 steps"),
        (steps, "layer=\"1\"", "layer=\"256\"", 12, "from 0 to 255"),
        (steps, "</queue>", "</rank>", 13, "expected `</queue>`"),
        (steps, "<rank id=\"1\"", "<rank id=\"2\"", 16, "has id 2, but 1 comes next"),
        (steps, "</plan>\n", "", 20, "ends before </plan>"),
        (steps, "</plan>", "</plan><plan/>", 20, "follows the root element"),
        (pairs, "to=\"0\"", "to=\"7\"", 2, "pair (1, 7) is out of range"),
        (pairs, "sendrecv", "allreduce", 2, "only sendrecv has pairs"),
        (custom, "ranks=\"2\"", "ranks=\"3\"", 2, "the members number 2"),
        (custom, "0:input[1]", "0:output[1]", 5, "expected an input block"),
    ] {
        assert_unreadable(&edited(text, old, new), line, cause);
    }
}

#[test]
fn bad_json_is_located() {
    let deep = format!("\"to\": {}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (old, new, line, cause) in [
        ("\"ranks\": [", "\"others\": [", 1, "missing field `ranks`"),
        ("\"ranks\": [", "\"rank\": [", 3, "did you mean `ranks`"),
        ("\"to\": 1", "\"to\": [1]", 8, "expected a string, a number or a boolean"),
        ("\"to\": 1", &deep, 8, "expected a string, a number or a boolean"),
        ("\"to\": 1", "\"to\": 1.5", 8, "`to` must be a whole number"),
        ("\"to\": 1", "\"to\": 1, \"to\": 2", 8, "duplicate field `to`"),
        ("\"ready\"},", "\"ready\"}", 9, "bad JSON"),
        ("\"steps\": []", "\"steps\": [7]", 16, "expected an object for a step"),
        ("\n]}\n", "", 21, "cut short"),
    ] {
        assert_unreadable(&edited(STEPS[1], old, new), line, cause);
    }
}

#[test]
fn no_damage_causes_a_panic_and_no_truncation_passes() {
    let ring = ring_all_reduce(3, "inplace=\"1\" outofplace=\"1\"");
    let insertions = [
        "",
        "0",
        "1",
        "2",
        "-",
        "-1",
        "99999999999",
        "281474976710656",
        "\"",
        "<",
        ">",
        "/",
        "&",
        "环",
        "{",
        "]",
        "\n",
        "\u{feff}",
        "s",
        "o",
        "nop",
        "custom",
        "gather",
    ];
    let mut rng = Rng::with_seed(1);
    for text in [STEPS, PAIRS, CUSTOM, [&ring, &ring]].concat() {
        let characters = Vec::from_iter(text.trim_end().chars());
        let values = Vec::from_iter((1..characters.len()).filter(|&at| characters[at - 1] == '"'));
        for _ in 0..1500 {
            let anywhere = rng.usize(..characters.len());
            let at = if rng.bool() { anywhere } else { values[rng.usize(..values.len())] };
            let head = String::from_iter(&characters[..at]);
            assert!(matches!(load(&head), Err(ReadError::Unreadable(_))), "{head}");

            let tail = String::from_iter(characters.iter().skip(at + rng.usize(..3)));
            let damaged = [&head, insertions[rng.usize(..insertions.len())], &tail].concat();
            if let Err(ReadError::Unreadable(message)) = load(&damaged) {
                assert!(message.starts_with("dir/file:"), "{message}");
            }
        }
    }
}
