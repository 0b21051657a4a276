//! Values are bounded in size, depth and time, and each cut is marked.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Formatter};
use std::rc::Rc;

use aftertrace::trace::{Datum, Fields};
use aftertrace::{Encoder, Value, event};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::recording::capture;
use crate::support::{lines, only_event, shown};

#[test]
fn text_is_cut_after_1024_bytes_at_a_whole_character() {
    let full = "a".repeat(1024);
    assert_eq!(shown(&full).0, format!("{full:?}"));
    assert_eq!(shown(format!("{full}b")), (format!("{full:?}…"), format!("\"{full}…\"")));
    assert_eq!(shown(format!("{full}b").as_bytes()).0, format!("b{full:?}…"));
    for start in ["", "a", "aa", "aaa"] {
        let (text, kept) = (format!("{start}{}", "🦀".repeat(300)), (1024 - start.len()) / 4);
        let expected = format!("\"{start}{}\"…", "🦀".repeat(kept));
        assert_eq!(shown(&text).0, expected);
        assert_eq!(shown(format_args!("{text}")).0, expected);
    }
}

#[test]
fn code_that_unwraps_its_writes_runs_to_its_end_and_the_text_is_cut() {
    struct Unwraps;
    impl Display for Unwraps {
        fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
            (0..10_000).for_each(|_| f.write_str("日本").unwrap());
            // There is a byte left, but it would follow a gap.
            f.write_str("!")
        }
    }
    let cut = format!("{}日", "日本".repeat(170));
    assert_eq!(lines(|| event!("e", text = %Unwraps)), [format!("event e(text={cut}…)")]);
    assert_eq!(lines(|| event!("e", text = format_args!("{Unwraps}"))), [format!("event e(text={cut:?}…)")]);
}

#[test]
fn code_that_prints_until_it_fails_ends() {
    struct Endless(Cell<usize>);
    impl Display for Endless {
        fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
            while f.write_str("x").is_ok() {
                self.0.set(self.0.get() + 1);
            }
            Ok(())
        }
    }
    let endless = Endless(Cell::new(0));
    assert_eq!(lines(|| event!("e", %endless)), [format!("event e(endless={}…)", "x".repeat(1024))]);
    assert_eq!(endless.0.get(), 1024 + (1 << 24));
}

#[test]
fn a_cycle_that_is_printed_by_debug_ends_on_a_small_stack() {
    #[derive(Debug)]
    struct Node(RefCell<Option<Rc<Node>>>);
    let record = || {
        let node = Rc::new(Node(None.into()));
        node.0.replace(Some(node.clone()));
        let recorded = lines(|| event!("e", ?node));
        node.0.take();
        recorded
    };
    let recorded = std::thread::Builder::new().stack_size(256 << 10).spawn(record).unwrap().join().unwrap();
    assert_eq!(recorded, [format!("event e(node={}…)", &"Node(RefCell { value: Some(".repeat(40)[..1024])]);
}

#[test]
fn code_that_unwraps_its_writes_may_have_a_large_frame() {
    struct Buffered;
    impl Display for Buffered {
        fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
            let buffer = std::hint::black_box([b'x'; 64 << 10]);
            buffer.chunks(100).for_each(|chunk| f.write_str(str::from_utf8(chunk).unwrap()).unwrap());
            Ok(())
        }
    }
    assert_eq!(lines(|| event!("e", text = %Buffered)), [format!("event e(text={}…)", "x".repeat(1024))]);
}

#[test]
fn an_array_keeps_64_items() {
    struct Naturals;
    impl Value for Naturals {
        fn encode(&self, out: Encoder<'_>) {
            out.array(0..);
        }
    }
    let first: Vec<u32> = (0..64).collect();
    assert_eq!(shown(&first).0, format!("{first:?}"));
    let (text, json) = shown(Naturals);
    assert_eq!(text, format!("{first:?}").replace(']', ", …]"));
    assert!(json.ends_with(r#",63,"…"]"#));
}

#[test]
fn a_cycle_ends_at_the_depth_limit() {
    #[derive(Value)]
    struct Node(RefCell<Option<Rc<Node>>>);
    let node = Rc::new(Node(None.into()));
    node.0.replace(Some(node.clone()));
    assert_eq!(shown(&node).0, format!("{}…{}", "Node(Some(".repeat(8), "))".repeat(8)));
    node.0.take();
}

#[test]
fn a_later_field_is_not_starved_by_an_earlier_one() {
    #[derive(Value)]
    struct Order {
        items: Vec<String>,
        id: u128,
    }
    let order = Order { items: vec!["x".repeat(900); 100], id: u128::MAX };
    let line = lines(|| event!("e", first = order, second = order, name = "the last field")).remove(0);
    assert_eq!(line.matches(&format!("…], id: {} }}", u128::MAX)).count(), 2, "{line}");
    assert!(line.ends_with(r#"name="the last field")"#) && line.len() < 2400, "{line}");
}

#[derive(Clone, Debug, Value)]
enum Tree {
    Wide(i128),
    Text(String),
    List(Vec<Tree>),
    Pair(Box<Tree>, Box<Tree>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let text = (0..700usize, 0..4usize).prop_map(|(n, pad)| Tree::Text("a".repeat(pad) + &"é".repeat(n * n / 700)));
    prop_oneof![any::<i128>().prop_map(Tree::Wide), text].prop_recursive(6, 100, 8, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..8).prop_map(Tree::List),
            (inner.clone(), inner).prop_map(|(left, right)| Tree::Pair(left.into(), right.into())),
        ]
    })
}

/// What was kept is a prefix of what there was, and is marked exactly when it is not all.
fn assert_faithful(tree: &Tree, datum: Datum<'_>) {
    fn assert_parts(trees: &[&Tree], parts: Fields<'_>) {
        assert_eq!(parts.is_cut(), parts.iter().count() != trees.len());
        trees.iter().zip(parts).for_each(|(tree, (_, datum))| assert_faithful(tree, datum));
    }
    let Datum::Variant(_, parts) = datum else { return assert_eq!(datum, Datum::Elided) };
    match (tree, parts.get(0)) {
        (Tree::Pair(left, right), _) => assert_parts(&[left, right], parts),
        (_, None) => assert!(parts.is_cut()),
        (_, Some(Datum::Elided)) => {}
        (Tree::Wide(number), Some(kept)) => assert_eq!(kept, Datum::Int128(*number)),
        (Tree::Text(text), Some(Datum::Str(kept))) => {
            assert!(text.starts_with(str::from_utf8(kept.bytes).unwrap()));
            assert_eq!(kept.cut, kept.bytes.len() != text.len());
        }
        (Tree::List(items), Some(Datum::Array(kept))) => assert_parts(&items.iter().collect::<Vec<_>>(), kept),
        (_, Some(other)) => panic!("{other:?} for {tree:?}"),
    }
}

#[test]
fn whatever_is_kept_of_a_value_is_true() {
    let config = Config { cases: 128, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let checked = runner.run(&(trees(), trees()), |(first, second)| {
        let trace = capture(|| event!("trees", first, second, last = u64::MAX));
        let fields = only_event(&trace).fields;
        assert_faithful(&first, fields.get(0).unwrap());
        assert_faithful(&second, fields.get(1).unwrap());
        assert_eq!(fields.get(2), Some(Datum::Uint(u64::MAX)));
        Ok(())
    });
    checked.unwrap();
}
