//! `args`, and the options that describe a site.

use std::net::SocketAddr;

use aftertrace::trace::{Level, Nanos, SiteKind};
use aftertrace::traced;

use crate::support::{lines, sites};

#[traced]
fn log_in(password: &str) -> usize {
    password.len()
}

#[test]
fn arguments_are_not_recorded_unless_asked_for() {
    assert_eq!(lines(|| assert_eq!(log_in("secret"), 6)), ["enter log_in", "exit log_in"]);
}

#[traced(args(id, n = items.len(), ?limit, %address, first = ?items.first(), "odd name" = id == 7))]
fn order(id: u64, items: Vec<u16>, limit: Option<&str>, address: SocketAddr) -> Vec<u16> {
    items
}

#[test]
fn each_form_of_argument_is_recorded() {
    let recorded = lines(|| assert_eq!(order(7, vec![4, 5], Some("x"), ([10, 0, 0, 1], 80).into()), [4, 5]));
    let entry = r#"enter order(id=7, n=2, limit=Some("x"), address=10.0.0.1:80, first=Some(4), odd name=true)"#;
    assert_eq!(recorded, [entry, "exit order"]);
}

struct Cart {
    id: u8,
}

impl Cart {
    #[traced(args)]
    fn add(&self, r#type: &str, (x, y): (u8, u8), _: u8, #[cfg(any())] absent: u8) {}

    #[traced(args(self.id))]
    fn clear(&self) {}
}

#[test]
fn bare_args_takes_every_variable_but_self() {
    assert_eq!(lines(|| Cart { id: 1 }.add("a", (2, 3), 4))[0], r#"enter Cart::add(type="a", x=2, y=3)"#);
}

#[allow(non_snake_case)]
mod capitalised {
    /// It is no `Value`, so recording it would not compile.
    pub struct Marker;
    pub struct Gains {
        pub Kd: u8,
        pub marker: Marker,
    }

    #[aftertrace::traced(args)]
    pub fn tune(Kp: u8, Marker: self::Marker, &(Ki, Marker): &(u8, Marker), Gains { Kd, marker: Marker }: Gains) {}

    impl Marker {
        #[aftertrace::traced(args)]
        pub async fn later(Marker: Self, Kp: u8) {}
    }
}

#[test]
fn bare_args_tells_capitalised_variables_from_unit_structs() {
    use capitalised::{Gains, Marker, tune};
    let recorded = lines(|| tune(1, Marker, &(2, Marker), Gains { Kd: 3, marker: Marker }));
    assert_eq!(recorded[0], "enter capitalised::tune(Kp=1, Ki=2, Kd=3)");
    let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    let recorded = lines(|| assert!(std::pin::pin!(Marker::later(Marker, 4)).poll(context).is_ready()));
    assert!(recorded[0].ends_with("Marker::later(Kp=4)"), "{recorded:?}");
}

#[test]
fn a_field_of_self_names_itself() {
    assert_eq!(lines(|| Cart { id: 9 }.clear())[0], "enter Cart::clear(self.id=9)");
}

const DESCRIBED_LINE: u32 = line!() + 2;
#[traced(name = "check out", level = "debug", slow = "1.5h", stuck = "120m")]
fn described() {}

#[traced(untimed)]
fn hot() {}

#[test]
fn options_reach_the_site() {
    let [described, hot] = sites(|| [described, hot].iter().for_each(|call| call())).try_into().unwrap();
    assert_eq!((described.name.as_str(), described.target.as_str()), ("check out", "attribute::arguments"));
    assert_eq!((described.file.as_str(), described.line), (file!(), DESCRIBED_LINE));
    assert_eq!((described.kind, described.level, described.untimed), (SiteKind::Function, Level::Debug, false));
    assert_eq!((described.slow, described.stuck), (Some(Nanos(5_400_000_000_000)), Some(Nanos(7_200_000_000_000))));
    assert_eq!((hot.name.as_str(), hot.level, hot.untimed), ("attribute::arguments::hot", Level::Info, true));
    assert_eq!((hot.slow, hot.stuck), (None, None));
}

#[traced(args(depth, text), ret)]
fn deepest_address(depth: usize, text: &str) -> usize {
    if depth == 0 { (&raw const depth).addr() } else { std::hint::black_box(deepest_address(depth - 1, text)) }
}

#[test]
fn the_encoders_buffer_is_not_in_the_traced_frame() {
    lines(|| {
        let frame = deepest_address(0, "a").abs_diff(deepest_address(10, "a")) / 10;
        assert!(frame < 1024, "{frame} bytes a call");
    });
}
