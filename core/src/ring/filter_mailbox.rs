//! The header words through which another process asks the owner of a live file to change its filter.
//!
//! One state word says who may use the others. It also has a serial, so that a client which has lost the mailbox to
//! another does not take the other's answer for its own.

use super::words::{load_all, store_all};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::wire::live::filter_mailbox::{DURATION, SERIAL_SHIFT, STATE, TEXT, TEXT_WORDS, WORDS, phase};
use crate::wire::text;

/// A filter to put in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterRequest {
    pub filter: String,
    /// After how many nanoseconds the earlier filter returns, if it does.
    pub duration_ns: Option<u64>,
}

/// The owner's answer: a warning, which may be empty, or why it has refused.
pub type FilterAnswer = Result<String, String>;

/// A value of the state word, which stands for one request at one phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    const PHASE_BITS: u64 = (1 << SERIAL_SHIFT) - 1;

    /// Whether no request is under way.
    pub fn is_free(self) -> bool {
        self == self.at(phase::FREE)
    }

    fn at(self, phase: u64) -> Ticket {
        Ticket(self.0 & !Self::PHASE_BITS | phase)
    }
}

#[derive(Clone, Copy)]
pub struct FilterMailbox<'a>(&'a [AtomicU64]);

impl<'a> FilterMailbox<'a> {
    /// The longest filter, and the longest answer.
    pub const TEXT_BYTES: usize = 8 * (TEXT_WORDS - 1);

    /// The mailbox at the start of `words`.
    pub fn new(words: &'a [AtomicU64]) -> FilterMailbox<'a> {
        FilterMailbox(&words[..WORDS])
    }

    pub fn state(self) -> Ticket {
        // Acquire: pairs with the release in `advance`.
        Ticket(self.0[STATE].load(Acquire))
    }

    /// For a client: posts `request`, unless the state is no longer `seen`. That state should be free, or abandoned.
    pub fn post(self, seen: Ticket, request: &FilterRequest) -> Option<Ticket> {
        let ticket = Ticket(seen.0.wrapping_add(1 << SERIAL_SHIFT)).at(phase::WRITING);
        self.advance(seen, ticket)?;
        self.0[DURATION].store(request.duration_ns.unwrap_or(0), Relaxed);
        store_all(&self.0[TEXT..], text::encode(&request.filter, TEXT_WORDS));
        self.advance(ticket, ticket.at(phase::POSTED))
    }

    /// For a client: takes back its request, and says `false` if the owner has already taken it.
    pub fn withdraw(self, ticket: Ticket) -> bool {
        self.advance(ticket.at(phase::POSTED), ticket.at(phase::FREE)).is_some()
    }

    /// For a client: takes the answer if there is one, which frees the mailbox.
    pub fn collect(self, ticket: Ticket) -> Option<FilterAnswer> {
        let state = self.state();
        let answer = match state {
            _ if state == ticket.at(phase::ACCEPTED) => Ok(self.text()),
            _ if state == ticket.at(phase::REFUSED) => Err(self.text()),
            _ => return None,
        };
        self.advance(state, ticket.at(phase::FREE)).map(|_| answer)
    }

    /// For the owner: takes the request, if one is posted. It allocates only then.
    pub fn take(self) -> Option<(Ticket, FilterRequest)> {
        let state = Some(self.state()).filter(|&state| state == state.at(phase::POSTED))?;
        let ticket = self.advance(state, state.at(phase::TAKEN))?;
        let duration_ns = Some(self.0[DURATION].load(Relaxed)).filter(|&duration| duration != 0);
        Some((ticket, FilterRequest { filter: self.text(), duration_ns }))
    }

    /// For the owner: answers the request that it has taken, unless another client has given up waiting for the mailbox.
    pub fn answer(self, ticket: Ticket, answer: &FilterAnswer) {
        let (Ok(message) | Err(message)) = answer;
        if let Some(writing) = self.advance(ticket, ticket.at(phase::WRITING)) {
            store_all(&self.0[TEXT..], text::encode(message, TEXT_WORDS));
            self.advance(writing, ticket.at(if answer.is_ok() { phase::ACCEPTED } else { phase::REFUSED }));
        }
    }

    fn advance(self, from: Ticket, to: Ticket) -> Option<Ticket> {
        // AcqRel: pairs with the other side's `advance` and `state`, and so hands over the other words.
        self.0[STATE].compare_exchange(from.0, to.0, AcqRel, Relaxed).ok().map(|_| to)
    }

    fn text(self) -> String {
        let mut words = [[0; 8]; TEXT_WORDS];
        load_all(&self.0[TEXT..], &mut words);
        text::at(&words, 0)
    }
}
