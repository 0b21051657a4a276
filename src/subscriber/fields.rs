//! Encodes the values of `tracing`'s fields.

use std::error::Error;
use std::fmt::{self, Debug, Display};

use aftertrace_core::wire::value::{Head, MAX_PAYLOAD, MAX_SLOTS, Tag, is_small_int};
use tracing_core::field::{Field, Visit};

use crate::value::{Encoder, MAX_WORDS, Values, Word};

/// Encodes up to `count` values that `visit` supplies, and passes the encoded words to `then`. The program's own
/// `Debug` and `Display` code has finished before `then` runs.
#[inline(always)]
pub(super) fn encoded<R>(count: usize, visit: impl FnOnce(&mut dyn Visit), then: impl FnOnce(&[u64]) -> R) -> R {
    let mut buffer = [const { Word::uninit() }; MAX_WORDS];
    let mut visitor = Visitor(Values::of_record(&mut buffer, count));
    visit(&mut visitor);
    then(visitor.0.words())
}

struct Visitor<'a>(Values<'a>);

impl Visitor<'_> {
    #[inline(always)]
    fn put(&mut self, field: &Field, encode: impl FnOnce(Encoder<'_>)) {
        if field.index() < MAX_SLOTS {
            let Some(out) = self.0.next(field.index() as u16) else { return };
            encode(out);
        }
    }

    #[inline(always)]
    fn put_head(&mut self, field: &Field, tag: Tag, payload: u64) {
        if field.index() < MAX_SLOTS {
            self.0.push_head(Head::new(tag, field.index() as u16, payload));
        }
    }
}

impl Visit for Visitor<'_> {
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field, |out| out.f64(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        if is_small_int(value) {
            self.put_head(field, Tag::SmallInt, value as u64);
        } else {
            self.put(field, |out| out.i64(value));
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        if value <= MAX_PAYLOAD {
            self.put_head(field, Tag::SmallUint, value);
        } else {
            self.put(field, |out| out.u64(value));
        }
    }

    fn record_i128(&mut self, field: &Field, value: i128) {
        self.put(field, |out| out.i128(value));
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.put(field, |out| out.u128(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put_head(field, Tag::Bool, value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field, |out| out.str(value));
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        self.put(field, |out| out.bytes(value));
    }

    fn record_error(&mut self, field: &Field, value: &(dyn Error + 'static)) {
        self.put(field, |out| out.display(WithSources(value)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.put(
            field,
            #[inline(always)]
            |out| out.format_inline(Tag::Formatted, format_args!("{value:?}")),
        );
    }
}

/// Displays `error: source: its source`. A cyclic chain of sources ends when the encoder's buffer is full.
struct WithSources<'a>(&'a (dyn Error + 'static));

impl Display for WithSources<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        std::iter::successors(self.0.source(), |&error| error.source()).try_for_each(|source| write!(f, ": {source}"))
    }
}
