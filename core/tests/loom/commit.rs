//! A reader sees only whole, committed records.

use loom::thread;

use crate::ring::{Chunk, Producer, store_all};
use crate::support::{check, read, words};

#[test]
fn a_copy_ends_between_records() {
    check(4, || {
        let chunk = Chunk(words(5));
        let reader = thread::spawn(move || read(chunk));
        let producer = Producer::new();
        producer.switch_to(chunk, |new| {
            store_all(&new[1..], [10]);
            2
        });
        assert!(producer.append([11, 12], 1));
        assert!(!producer.append([98, 99], 1));
        assert!(producer.append([13], 1));
        producer.seal();
        if let Some((commit, copy)) = reader.join().unwrap() {
            let whole: [&[u64]; 3] = [&[10], &[10, 11, 12], &[10, 11, 12, 13]];
            assert_eq!(copy, whole[usize::from(commit.records())]);
            assert!(!commit.is_sealed() || commit.records() == 2);
        }
    });
}
