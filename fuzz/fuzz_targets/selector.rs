//! A selector is refused, or reads the same when it is written back.
#![no_main]

use holdfast_wire::selector::{FieldRule, LabelRule, render};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(rules) = LabelRule::parse_all(text) {
        assert_eq!(LabelRule::parse_all(&render(&rules)), Some(rules));
    }
    if let Some(rules) = FieldRule::parse_all(text) {
        assert_eq!(FieldRule::parse_all(&render(&rules)), Some(rules));
    }
});
