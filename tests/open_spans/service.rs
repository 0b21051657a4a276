//! The example's service, under load on two workers.

#[path = "../../examples/service/load.rs"]
mod load;
#[path = "../../examples/service/shop.rs"]
mod shop;

use std::collections::HashMap;

use aftertrace::trace::{Kind, Open, SpanId};

use self::shop::{HANGING_ORDER, RARITY};
use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::{RECORDERS, start};

pub const SUBJECTS: &[Named] = named![serves_orders, leaves_an_order_hanging];
#[cfg(target_os = "linux")]
pub const TESTS: &[Named] = named![each_request_is_one_span_with_its_children, a_hanging_request_outlives_the_rings];
#[cfg(not(target_os = "linux"))]
pub const TESTS: &[Named] = named![each_request_is_one_span_with_its_children];

const ORDERS: u64 = 1200;

fn serves_orders() {
    start();
    let (_runtime, address) = load::serve(shop::router()).unwrap();
    load::place_orders(address, 0..ORDERS).unwrap();
}

fn request(id: u64) -> String {
    format!("request(method=GET, uri=/orders/{id}, version=HTTP/1.1)")
}

/// What an order's request holds, in order, indented by depth.
fn expected_tree(id: u64) -> Vec<String> {
    let (waits, computes) = (id % RARITY == 1, id % RARITY == RARITY / 2);
    let lines = [
        Some(request(id)),
        Some(format!(" checkout(id={id})")),
        Some(format!("  reserve(id={id})")),
        waits.then(|| "   shop(message=out of stock)".to_owned()),
        waits.then(|| format!("   ask_supplier(id={id})")),
        Some("  price()".to_owned()),
        computes.then(|| "  bulk_price()".to_owned()),
        Some(format!("  shop(message=order placed, id={id})")),
    ];
    lines.into_iter().flatten().collect()
}

fn each_request_is_one_span_with_its_children() {
    for &recorder in RECORDERS {
        let sandbox = Sandbox::new();
        let settings = [("AFTERTRACE_OUT", "out.aftertrace"), ("AFTERTRACE_WHEN_FULL", "wait"), recorder];
        sandbox.run_well("serves_orders", &settings);
        let (trace, mut open) = (sandbox.trace("out.aftertrace"), Open::new());
        // For each span, its tree's index and its depth.
        let (mut places, mut trees) = (HashMap::<SpanId, (usize, usize)>::new(), Vec::<Vec<String>>::new());
        for record in trace.records.iter() {
            open.push(record);
            let (site, parent) = match record.kind {
                Kind::Begin { site, parent, .. } | Kind::Event { site, parent } => (site, parent),
                Kind::Enter { site, .. } => (site, open.current_span(record.thread)),
                Kind::Lost { .. } => panic!("{}", trace.describe(record)),
                _ => continue,
            };
            let (tree, depth) = parent.map_or((trees.len(), 0), |parent| (places[&parent].0, places[&parent].1 + 1));
            places.extend(record.kind.span().map(|span| (span, (tree, depth))));
            trees.resize(trees.len().max(tree + 1), Vec::new());
            let name = trace.catalog.site(site).name.rsplit("::").next().unwrap();
            let values = record.fields.display(&trace.catalog, site).to_string();
            trees[tree].push(format!("{:depth$}{name}({})", "", values.split(", cents").next().unwrap()));
        }
        let mut expected: Vec<_> = (0..ORDERS).map(expected_tree).collect();
        expected.sort();
        trees.sort();
        assert_eq!(trees.len(), expected.len());
        trees.iter().zip(&expected).for_each(|(tree, expected)| assert_eq!(tree, expected));
        assert_eq!((open.spans().len(), open.stacks().count()), (0, 0));
    }
}

fn leaves_an_order_hanging() {
    start();
    let (_runtime, address) = load::serve(shop::router()).unwrap();
    let mut patient = load::Customer::connect(address).unwrap();
    patient.ask(HANGING_ORDER).unwrap();
    load::place_orders(address, 0..2 * ORDERS).unwrap();
    say_ready();
    stay()
}

#[cfg(target_os = "linux")]
fn a_hanging_request_outlives_the_rings() {
    for &recorder in RECORDERS {
        let sandbox = Sandbox::new();
        drop(sandbox.start("leaves_an_order_hanging", &[("AFTERTRACE_MEMORY", "256KiB"), recorder]));
        let (trace, id) = (sandbox.only_trace("live"), HANGING_ORDER);
        assert!(crate::has_lapped(&trace));
        let chain =
            format!("ask_supplier(id={id}) < reserve(id={id}, in_stock=false) < checkout(id={id}) < {}", request(id));
        let open = crate::open_spans(&trace);
        assert!(open.contains(&chain), "{open:#?}");
    }
}
