//! `scope!` and `event!`.

use aftertrace::trace::{Level, SiteKind};
use aftertrace::{event, scope};

use crate::support::{lines, run, sites, spans};

#[test]
fn a_scope_lasts_as_long_as_its_guard() {
    let recorded = lines(|| {
        let outer = scope!("load", shard = 7u64);
        drop(scope!("step"));
        event!("between");
        drop(outer);
    });
    assert_eq!(recorded, ["enter load(shard=7)", "enter step", "exit step", "event between", "exit load"]);
}

#[test]
fn every_form_of_field_is_recorded() {
    let (key, pair, active) = (String::from("k"), (1, 'x'), true);
    let recorded = lines(|| event!("all", key, ?pair, %pair.1, http.status = 200, "a b" = %key, type = active,));
    assert_eq!(recorded, [r#"event all(key="k", pair=(1, 'x'), pair.1=x, http.status=200, a b=k, type=true)"#]);
}

#[test]
fn the_level_goes_anywhere_and_a_level_that_is_not_a_string_is_a_field() {
    const NAME: &str = "constant";
    let line = line!() + 2;
    let sites = sites(|| {
        event!(level = "warn", "first");
        let _scope = scope!(NAME, depth = 1, level = "trace");
        event!(concat!("la", "st"), level = 3);
    });
    let seen: Vec<_> = sites.iter().map(|site| (&*site.name, site.kind, site.level, site.fields.len())).collect();
    let expected = [
        ("first", SiteKind::Event, Level::Warn, 0),
        ("constant", SiteKind::Scope, Level::Trace, 1),
        ("last", SiteKind::Event, Level::Info, 1),
    ];
    assert_eq!(seen, expected);
    assert_eq!((&*sites[0].target, &*sites[0].file, sites[0].line), (module_path!(), file!(), line));
}

#[test]
fn a_field_may_await_or_return() {
    async fn report(text: &str) -> Option<()> {
        event!("parsed", number = text.parse::<u8>().ok()?, later = async { 2 }.await);
        Some(())
    }
    assert_eq!(spans(|| assert_eq!(run(report("x")), None)), [""; 0]);
    assert_eq!(spans(|| assert_eq!(run(report("1")), Some(()))), ["event parsed(number=1, later=2)"]);
}
