//! `#[derive(Value)]`, as text and as JSON.

use std::marker::PhantomData;

use aftertrace::trace::Datum;
use aftertrace::{Value, event};

use crate::recording::capture;
use crate::support::{assert_shown, only_event};

#[derive(Debug)]
struct NoValue;

#[test]
fn structs_show_as_in_rust() {
    #[derive(Value)]
    struct Unit;
    #[derive(Value)]
    struct Id(u8);
    #[derive(Value)]
    struct Pair(u8, Unit);
    #[derive(Value)]
    struct Named<'a> {
        r#type: &'a str,
        id: Id,
    }
    assert_shown(Pair(1, Unit), "Pair(1, Unit)", "[1,{}]");
    assert_shown(Named { r#type: "a", id: Id(2) }, r#"Named { type: "a", id: Id(2) }"#, r#"{"type":"a","id":2}"#);
}

#[derive(Value)]
#[repr(i8)]
enum Shape {
    Dot = -2,
    Circle(u8),
    Line(u8, u8) = Self::BASE + 1,
    Rect { w: u8, h: u8 },
}

impl Shape {
    const BASE: i8 = 9;
    const ALL: [Shape; 4] = [Shape::Dot, Shape::Circle(1), Shape::Line(1, 2), Shape::Rect { w: 1, h: 2 }];
}

#[test]
fn enums_show_their_variant() {
    let json = r#"["Dot",{"Circle":1},{"Line":[1,2]},{"Rect":{"w":1,"h":2}}]"#;
    assert_shown(Shape::ALL, "[Dot, Circle(1), Line(1, 2), Rect { w: 1, h: 2 }]", json);
}

#[test]
fn a_variant_has_its_enum_and_its_discriminant() {
    let trace = capture(|| event!("all", all = Shape::ALL));
    let Some(Datum::Array(shapes)) = only_event(&trace).fields.get(0) else { panic!("not an array") };
    let sites = shapes.iter().map(|(_, shape)| match shape {
        Datum::Variant(site, _) => (&*trace.catalog.site(site).target, trace.catalog.site(site).number as i64),
        other => panic!("{other:?}"),
    });
    assert_eq!(sites.collect::<Vec<_>>(), [("Shape", -2), ("Shape", -1), ("Shape", 10), ("Shape", 11)]);
}

#[test]
fn a_field_is_skipped_or_printed() {
    #[derive(Value)]
    struct Login(#[value(skip)] (), #[value(Debug)] NoValue, #[value(Display)] std::fmt::Error);
    #[derive(Value)]
    enum Key {
        Secret {
            #[value(skip)]
            _text: &'static str,
        },
    }
    let error = std::fmt::Error;
    assert_shown(Login((), NoValue, error), &format!("Login(NoValue, {error})"), &format!(r#"["NoValue","{error}"]"#));
    assert_shown(Key::Secret { _text: "hunter2" }, "Secret", r#""Secret""#);
}

#[test]
fn only_what_is_recorded_needs_a_bound() {
    #[derive(Value)]
    struct Generic<I: Iterator, D, S, T = u8, const N: usize = 1> {
        item: Option<I::Item>,
        #[value(Debug)]
        printed: D,
        #[value(skip)]
        _skipped: S,
        marker: PhantomData<S>,
        tail: [T; N],
    }
    #[derive(Value)]
    enum Never {}
    let value: Generic<std::iter::Empty<u8>, _, _, Never, 0> =
        Generic { item: Some(1), printed: NoValue, _skipped: NoValue, marker: PhantomData, tail: [] };
    let text = "Generic { item: Some(1), printed: NoValue, marker: (), tail: [] }";
    assert_shown(value, text, r#"{"item":1,"printed":"NoValue","marker":[],"tail":[]}"#);
}

#[test]
fn packed_fields_are_copied() {
    #[derive(Value)]
    #[repr(C, packed)]
    struct Packed(u8, u64);
    assert_shown(Packed(1, 2), "Packed(1, 2)", "[1,2]");
}

#[test]
fn bit_masks_name_their_flags() {
    const EXECUTE: u8 = 4;
    #[derive(Value)]
    #[value(flags(BOTH = 3, READ = 1, WRITE = Self::WRITE.0, EXECUTE))]
    struct Mode(u8);
    impl Mode {
        const WRITE: Mode = Mode(2);
    }
    let text = "[0, READ | EXECUTE, BOTH, WRITE | 0x80]";
    assert_shown([0, 5, 3, 130].map(Mode), text, r#"["0","READ | EXECUTE","BOTH","WRITE | 0x80"]"#);
}

#[test]
fn bits_come_from_a_field_or_a_method() {
    #[derive(Value)]
    #[value(flags(LOW = 1, HIGH = 1 << 40), bits = bits)]
    struct Halves(u32, u32);
    impl Halves {
        fn bits(&self) -> u64 {
            u64::from(self.0) | u64::from(self.1) << 32
        }
    }
    #[derive(Value)]
    struct Open {
        #[value(flags(CREATE = 0o100, SIGN = 1 << 31, ALL = i32::MIN | 1))]
        how: i32,
    }
    assert_shown(Halves(1, 256), "LOW | HIGH", r#""LOW | HIGH""#);
    assert_shown(Open { how: 0o100 | i32::MIN }, "Open { how: CREATE | SIGN }", r#"{"how":"CREATE | SIGN"}"#);
}
