//! The standard library's types, as text and as JSON.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::time::Duration;

use aftertrace::{Encoder, Value};

use crate::support::{assert_shown, shown};

#[test]
fn integers_are_exact_on_both_sides_of_every_width() {
    for bits in 0..127 {
        for number in [(1i128 << bits) - 1, 1 << bits, -(1 << bits), -(1 << bits) - 1] {
            let kinds = (number, u128::try_from(number).ok(), i64::try_from(number).ok(), u64::try_from(number).ok());
            if [0, 31, 47, 48, 63, 64, 126].contains(&bits) {
                assert_eq!(shown(kinds).0, format!("{kinds:?}"));
            }
        }
    }
    assert_shown((255u8, -128i8, NonZero::<u16>::MAX), "(255, -128, 65535)", "[255,-128,65535]");
}

#[test]
fn other_scalars_show_as_in_rust() {
    assert_shown((true, '🦀', 0.1f32, -2.0), "(true, '🦀', 0.1, -2.0)", r#"[true,"🦀",0.1,-2.0]"#);
    assert_shown([f64::NAN, f64::NEG_INFINITY], "[NaN, -inf]", r#"["NaN","-inf"]"#);
    assert_shown(Duration::from_micros(1500), "1.5ms", "1500000");
    assert_shown(std::ptr::without_provenance::<u8>(0xbeef), "0xbeef", r#""0xbeef""#);
    assert_shown(std::net::Ipv4Addr::LOCALHOST, "127.0.0.1", r#""127.0.0.1""#);
}

#[test]
fn text_of_every_short_length_is_whole() {
    let alphabet = "abcdefghijklmnopqrstuvwxyz0123456789";
    let prefixes: Vec<&str> = (0..=alphabet.len()).map(|length| &alphabet[..length]).collect();
    assert_eq!(shown(&prefixes).0, format!("{prefixes:?}"));
}

#[test]
fn hostile_text_stays_text() {
    for text in crate::traces::HOSTILE_TEXT {
        for (shown, json) in [shown(text), shown(format_args!("{text}"))] {
            assert_eq!(shown, format!("{text:?}"));
            assert_eq!(serde_json::from_str::<String>(&json).unwrap(), *text);
        }
    }
}

#[test]
fn slices_of_u8_are_bytes() {
    assert_shown(b"a\xff", r#"b"a\xff""#, r#""61ff""#);
    assert_shown(vec![0u8], r#"b"\x00""#, r#""00""#);
    assert_shown([1u16, 2], "[1, 2]", "[1,2]");
}

#[test]
fn paths_and_c_strings_are_text_unless_they_are_not_utf8() {
    assert_shown(Path::new("/tmp/é"), r#""/tmp/é""#, r#""/tmp/é""#);
    assert_shown(c"a\xff", r#"b"a\xff""#, r#""61ff""#);
    assert_eq!(shown(Path::new(&format!("x{}", "é".repeat(600)))).0, format!("\"x{}\"…", "é".repeat(511)));
}

#[test]
fn containers_nest() {
    assert_shown((Some(Some(1)), None::<u8>, (), (1,)), "(Some(Some(1)), None, (), (1,))", "[1,null,[],[1]]");
    assert_shown([Ok(1), Err("no")], r#"[Ok(1), Err("no")]"#, r#"[{"Ok":1},{"Err":"no"}]"#);
    assert_shown(BTreeMap::from([("a", VecDeque::from([1]))]), r#"[("a", [1])]"#, r#"[["a",[1]]]"#);
    assert_shown(1..4, "Range { start: 1, end: 4 }", r#"{"start":1,"end":4}"#);
    assert_shown((Box::new(1), Arc::new(AtomicI32::new(2)), Cow::from("c")), r#"(1, 2, "c")"#, r#"[1,2,"c"]"#);
}

#[test]
fn a_cell_that_is_in_use_is_left_out() {
    let cell = RefCell::new(1);
    assert_shown(&cell, "1", "1");
    let _writing = cell.borrow_mut();
    assert_shown(&cell, "…", r#""…""#);
}

#[test]
fn an_impl_that_writes_nothing_is_left_out() {
    struct Silent;
    impl Value for Silent {
        fn encode(&self, _: Encoder<'_>) {}
    }
    assert_shown([&Silent as &dyn Value, &1], "[…, 1]", r#"["…",1]"#);
}
