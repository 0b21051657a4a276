//! Callsites that are first reached while the filter changes.

use loom::thread;

use crate::atomic::Ordering::Relaxed;
use crate::atomic::{AtomicI32, check, leak};
use crate::callsite_table::{CachedDecision, CallsiteTable};

/// Here a filter is the decision that it makes for every site.
type Table = CallsiteTable<i32>;

fn table_with(filter: &'static i32) -> &'static Table {
    let table = leak(Table::new());
    table.set_filter(Some(filter));
    table
}

fn reach(table: &Table, site: &'static CachedDecision) -> i32 {
    cached(site).unwrap_or_else(|| table.decide(site, |&filter| filter))
}

#[test]
fn no_site_keeps_a_decision_of_the_old_filter() {
    for_two_threads(|| [leak(CachedDecision::new()), leak(CachedDecision::new())]);
}

#[test]
fn a_site_that_two_threads_reach_at_once_keeps_none_either() {
    for_two_threads(|| [leak(CachedDecision::new()); 2]);
}

fn for_two_threads(sites: fn() -> [&'static CachedDecision; 2]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        let (table, sites) = (table_with(&1), sites());
        let threads = sites.map(|site| thread::spawn(move || reach(table, site)));
        table.set_filter(Some(&2));
        threads.into_iter().for_each(|thread| assert!(matches!(thread.join().unwrap(), 1 | 2)));
        assert_eq!(sites.map(|site| reach(table, site)), [2, 2]);
        table.set_filter(None);
        assert_eq!(sites.map(|site| reach(table, site)), [0, 0]);
    });
}

#[test]
fn whoever_sees_a_sites_id_sees_its_entry() {
    check(|| {
        let (table, site, entry) = (table_with(&1), leak(CachedDecision::new()), leak(AtomicI32::new(0)));
        let register = move |&id: &i32| {
            entry.store(id, Relaxed);
            id
        };
        let first = thread::spawn(move || table.decide(site, register));
        cached(site).inspect(|&id| assert_eq!(entry.load(Relaxed), id));
        first.join().unwrap();
    });
}

fn cached(site: &CachedDecision) -> Option<i32> {
    Some(site.get()).filter(|&decision| decision >= 0)
}
