//! A copy is never a mix of laps.

use loom::thread;

use crate::ring::{Chunk, Producer, store_all};
use crate::support::{check, read, words};

#[test]
fn a_chunk_that_is_reused_during_a_read_gives_one_lap_or_nothing() {
    check(3, || {
        let chunk = Chunk(words(3));
        let write = move |lap: u64| {
            let producer = Producer::new();
            producer.switch_to(chunk, |new| {
                store_all(&new[1..], [lap * 10]);
                2
            });
            assert!(producer.append([lap * 10 + 1], 1));
            producer.seal();
        };
        write(1);
        let writer = thread::spawn(move || write(2));
        let reader = thread::spawn(move || read(chunk));
        writer.join().unwrap();
        if let Some((commit, copy)) = reader.join().unwrap() {
            let lap = u64::from(commit.lap());
            assert_eq!(copy, [lap * 10, lap * 10 + 1][..=usize::from(commit.records())]);
        }
    });
}
