use aftertrace_core::wire::chunk::{HEADER_WORDS, WORDS};
use aftertrace_core::wire::record::MAX_VALUE_WORDS;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const GAP_SITE: u32 = 9;

/// A frame as a checkpoint gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Seen {
    Frame { id: u64, value_words: usize, cut: bool },
    Gap(u64),
}

/// A stack with its current chunk.
struct Thread {
    stack: Stack,
    chunk: Vec<AtomicU64>,
    end: usize,
}

impl Thread {
    fn new() -> Thread {
        Thread { stack: Stack::new(), chunk: empty_chunk(), end: HEADER_WORDS }
    }

    fn with_spans(count: u64, value_words: usize) -> Thread {
        let mut thread = Thread::new();
        (0..count).for_each(|id| thread.push(Key::span(id), id, value_words));
        thread
    }

    /// Writes the longest kind of opening record, at ticks `id`, with one value of bytes.
    fn push(&mut self, key: Key, id: u64, value_words: usize) {
        if self.end + 4 + value_words > WORDS {
            self.switch();
        }
        let fixed = [First::extended(kind::BEGIN, 0, 4 + value_words).0, site_word(1, 0), id, 0];
        let head = Head::new(Tag::Bytes, 0, 8 * value_words.saturating_sub(1) as u64).0;
        let values = [head].into_iter().chain(std::iter::repeat(id)).take(value_words);
        store_all(&self.chunk[self.end..], fixed.into_iter().chain(values));
        self.stack.make_room();
        self.stack.push(key, Ticks(id), self.end);
        self.end += 4 + value_words;
    }

    fn close(&self, key: Key) -> u32 {
        let frame = self.stack.find(key).unwrap();
        self.stack.remove(frame);
        frame.above
    }

    /// Moves on to a new chunk, and decodes its checkpoint.
    fn switch(&mut self) -> Vec<Seen> {
        let old = std::mem::replace(&mut self.chunk, empty_chunk());
        self.end = self.stack.checkpoint(&old, &self.chunk, HEADER_WORDS, GAP_SITE);
        assert!(self.end - HEADER_WORDS <= CHECKPOINT_WORDS, "a checkpoint ends at {}", self.end);
        let words: Vec<u64> = self.chunk[HEADER_WORDS..self.end].iter().map(|word| word.load(Relaxed)).collect();
        let (mut rest, mut seen) = (&words[..], Vec::new());
        while let [ticks, first, ..] = *rest {
            let record;
            (record, rest) = rest[1..].split_at(First(first).words());
            seen.push(if record[1] == site_word(GAP_SITE, 0) {
                Seen::Gap(Head(record[2]).payload())
            } else {
                assert!(record[2] == ticks && record.iter().skip(5).all(|&word| word == ticks), "{record:?}");
                let cut = record.get(4).is_some_and(|&head| Head(head).is_cut());
                Seen::Frame { id: ticks, value_words: record.len() - 4, cut }
            });
        }
        seen
    }
}

fn empty_chunk() -> Vec<AtomicU64> {
    (0..WORDS).map(|_| AtomicU64::new(0)).collect()
}

fn plain(ids: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Seen> {
    ids.into_iter().map(|id| Seen::Frame { id, value_words: 0, cut: false })
}

#[test]
fn a_deep_stack_keeps_both_ends_and_counts_the_middle() {
    let mut thread = Thread::with_spans(1000, 0);
    assert_eq!(thread.switch(), Vec::from_iter(plain(0..64).chain([Seen::Gap(872)]).chain(plain(936..1000))));
    assert!((100..1000).rev().all(|id| thread.close(Key::span(id)) == 0));
    assert_eq!(thread.switch(), Vec::from_iter(plain(0..64).chain([Seen::Gap(36)])));
    assert!((0..100).rev().all(|id| thread.close(Key::span(id)) == 0));
    assert_eq!((thread.switch(), thread.stack.find(Key::span(0)).is_none()), (vec![], true));
}

#[test]
fn a_frame_can_leave_from_the_middle() {
    let mut thread = Thread::with_spans(5, 0);
    assert_eq!([1, 4].map(|id| thread.close(Key::span(id))), [3, 0]);
    assert_eq!(thread.stack.current_span(), 3);
    assert_eq!(thread.switch(), Vec::from_iter(plain([0, 2, 3])));
}

#[test]
fn the_innermost_frames_survive_when_one_that_was_not_kept_leaves() {
    let mut thread = Thread::with_spans(200, 0);
    thread.switch();
    assert_eq!(thread.close(Key::span(135)), 64);
    assert_eq!(thread.switch(), Vec::from_iter(plain(0..64).chain([Seen::Gap(71)]).chain(plain(136..200))));
}

#[test]
fn an_outer_frame_can_leave_from_under_the_gap() {
    let mut thread = Thread::with_spans(200, 0);
    thread.switch();
    assert_eq!(thread.close(Key::span(0)), 199);
    assert_eq!(thread.switch(), Vec::from_iter(plain(1..64).chain([Seen::Gap(72)]).chain(plain(136..200))));
}

#[test]
fn a_function_returns_from_under_many_forgotten_scopes() {
    let mut thread = Thread::new();
    thread.push(Key::hooked_call(1), 0, 0);
    (1..=200).for_each(|id| thread.push(thread.stack.next_call(2), id, 0));
    assert_eq!(thread.close(Key::hooked_call(1)), 200);
}

#[test]
fn deep_recursion_returns_in_order() {
    let mut thread = Thread::new();
    let key = |depth: u64| Key::hooked_call(if depth.is_multiple_of(100) { 1 } else { 2 });
    (0..300).for_each(|depth| thread.push(key(depth), depth, 0));
    assert!((0..300).rev().all(|depth| thread.close(key(depth)) == 0));
}

#[test]
fn calls_of_one_site_are_told_apart_at_any_depth_and_serial_number() {
    for first_serial in [0, Key::SERIAL.wrapping_mul(100).wrapping_neg()] {
        let mut thread = Thread::new();
        thread.stack.serial.set(thread.stack.serial.get() + first_serial);
        let keys = Vec::from_iter((0..300).map(|_| thread.stack.next_call(1)));
        (0..).zip(&keys).for_each(|(id, &key)| thread.push(key, id, 0));
        thread.switch();
        assert!((200..300).rev().all(|id| thread.close(keys[id]) == 0));
        // The top frame is now one that was not kept.
        assert_eq!([3, 63, 64, 199].map(|id| thread.stack.find(keys[id]).unwrap().above), [196, 136, 0, 0]);
        assert_eq!(thread.close(keys[3]), 196);
        assert!((10..200).rev().all(|id| thread.close(keys[id]) == 0));
        assert_eq!(thread.close(keys[0]), 8);
        assert_eq!(thread.switch(), Vec::from_iter(plain([1, 2, 4, 5, 6, 7, 8, 9])));
    }
}

#[test]
fn the_largest_checkpoint_is_as_large_as_stated() {
    let mut thread = Thread::with_spans(300, MAX_VALUE_WORDS);
    let seen = thread.switch();
    assert_eq!(thread.end - HEADER_WORDS, CHECKPOINT_WORDS);
    assert_eq!(seen[0], Seen::Frame { id: 0, value_words: 5, cut: true });
}

#[test]
fn small_arguments_stay_whole_beside_large_ones() {
    let mut thread = Thread::with_spans(4, MAX_VALUE_WORDS);
    thread.push(Key::span(4), 4, 20);
    let large = (0..4).map(|id| Seen::Frame { id, value_words: 128, cut: true });
    let expected = Vec::from_iter(large.chain([Seen::Frame { id: 4, value_words: 20, cut: false }]));
    (0..3).for_each(|_| assert_eq!(thread.switch(), expected));
}

#[test]
fn a_short_resume_is_spelt_out_in_a_checkpoint() {
    let thread = Thread::new();
    thread.chunk[HEADER_WORDS].store(SpanStep::Resume.first(5, 0x123).after(9), Relaxed);
    thread.stack.push(Key::span(0x123), Ticks(77), HEADER_WORDS);
    let new = empty_chunk();
    assert_eq!(thread.stack.checkpoint(&thread.chunk, &new, 0, GAP_SITE), 4);
    let words = Vec::from_iter(new.into_iter().take(4).map(AtomicU64::into_inner));
    assert_eq!(words, [77, First::extended(kind::RESUME, 0, 3).0, 5, 0x123]);
}

/// The model has every frame. The stack may drop a frame, but only one that has `KEPT` frames above it.
#[test]
fn it_agrees_with_a_list_of_all_frames() {
    for seed in 0..8 {
        let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed + 1; 16]);
        let mut below = |limit: usize| random.next_u64() as usize % limit;
        let (mut thread, mut model) = (Thread::new(), Vec::<(u64, bool)>::new());
        let note_dropped = |thread: &Thread, model: &mut [(u64, bool)]| {
            let kept =
                Vec::from_iter(thread.stack.frames().filter_map(|index| thread.stack.keys[index].get().span_id()));
            let innermost = model.len().saturating_sub(KEPT);
            for (depth, frame) in model.iter_mut().enumerate().filter(|(_, frame)| frame.1) {
                frame.1 = kept.binary_search(&frame.0).is_ok();
                assert!(frame.1 || depth < innermost, "seed {seed}, frame {}", frame.0);
            }
        };
        for id in 0..4000 {
            let grows = below(10) < if id / 500 % 2 == 0 { 8 } else { 2 };
            if grows || model.is_empty() {
                thread.push(Key::span(id), id, [0, 0, 3, 40, MAX_VALUE_WORDS][below(5)] * (usize::from(seed) % 2));
                model.push((id, true));
            } else {
                let depth = if below(4) == 0 { below(model.len()) } else { model.len() - 1 };
                // Frames that were not kept cannot be told apart: the innermost stands for them all.
                let expected = if model[depth].1 { depth } else { model.iter().rposition(|frame| !frame.1).unwrap() };
                assert_eq!(thread.close(Key::span(model[depth].0)) as usize, model.len() - 1 - expected);
                model.swap(depth, expected);
                model.remove(expected);
            }
            let seen = (below(300) == 0).then(|| thread.switch());
            note_dropped(&thread, &mut model);
            if let Some(seen) = seen {
                let ids = seen.into_iter().flat_map(|seen| match seen {
                    Seen::Frame { id, .. } => vec![Some(id)],
                    Seen::Gap(count) => vec![None; count as usize],
                });
                let expected = model.iter().map(|&(id, kept)| kept.then_some(id));
                assert_eq!(Vec::from_iter(ids), Vec::from_iter(expected), "seed {seed}, step {id}");
            }
        }
    }
}
