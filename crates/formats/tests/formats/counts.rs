//! The counts file of the V variants.

use hcclang_formats::{BlockCounts, read_counts};

#[test]
fn every_spelling_gives_the_same_lengths() {
    let lengths = vec![3, 0, 5, 7];
    let expected = BlockCounts { lengths, input_displacements: None, output_displacements: None };
    for text in [
        "[3, 0, 5, 7]",
        "\u{feff} [ [3, 0],\r\n [\"5\", 7.0] ]\r\n",
        r#"{"counts": [[3, 0], [5, 7]], "note": "x", "input_displacements": null}"#,
        "3 0\t5 7",
        "3\n0\n5\n7\n",
        "# sender 0 first\r\n3, 0,\r\n\r\n5;7 # last\r\n",
        "\"3\",\"0\"\n\"5\",\"7\"",
        "3.000e+00 0.000e+00\n5.000e+00 7.000e+00",
    ] {
        assert_eq!(read_counts("counts", text).as_ref(), Ok(&expected), "{text}");
    }
}

#[test]
fn displacements_keep_their_rows() {
    let text = r#"{"output_displacements": [[9, 0], [0, 4]], "counts": [1, 2], "input_displacements": [[0], [3]]}"#;
    let expected = BlockCounts {
        lengths: vec![1, 2],
        input_displacements: Some(vec![vec![0], vec![3]]),
        output_displacements: Some(vec![vec![9, 0], vec![0, 4]]),
    };
    assert_eq!(read_counts("counts", text), Ok(expected));
}

#[test]
fn mistakes_are_located() {
    for (text, place, cause) in [
        ("", "1:1", "no counts"),
        ("[]", "1:1", "no counts"),
        ("1 2\n3 -4", "2:3", "not \"-4\""),
        ("to0,to1\n1,2", "1:1", "not \"to0\""),
        ("1,,2", "1:3", "a count is missing"),
        ("7\n4.000", "2:1", "thousands"),
        ("7 4,096", "1:5", "thousands"),
        ("7;4 000", "1:5", "thousands"),
        ("7,\"1,200\"", "1:3", "thousands"),
        ("7\n#N/A\n3", "2:1", "error #N/A"),
        ("1 2\n3", "2:1", "2 rows and this one is 1 long"),
        ("[[1, 2, 3],\n [4, 5, 6]]", "1:2", "2 rows and this one is 3 long"),
        ("[1,\n 2.5]", "2:2", "not \"2.5\""),
        ("[1, 99999999999999999999]", "1:5", "whole number"),
        ("[1, 2", "1:5", "cut short"),
        ("{\"lengths\": [1]}", "1:16", "missing field `counts`"),
        (
            "{\"counts\": [1],\n\"input_displacements\": [0]}",
            "2:25",
            "a list of numbers for each rank",
        ),
    ] {
        let message = read_counts("counts", text).unwrap_err().to_string();
        let located = message.starts_with(&format!("counts:{place}: "));
        assert!(located && message.contains(cause), "{text:?} gave {message:?}");
    }
}
