//! Converts between the model's records and their words in a file.

use crate::trace::{Access, Fields, Kind, LossCause, Origin, Outcome, Region, SiteId, SpanId, Start};
use crate::wire::record::{ATOMIC, First, MAX_ACCESS, UNALIGNED, action, flag, kind, site_word};
use crate::wire::{Word, word_at};

// The recorder writes these codes without knowing the model.
const _: () =
    assert!(Start::Restored as u8 == flag::RESTORED && Start::Kept as u8 == flag::KEPT && Outcome::Returned as u8 == 0);

/// Decodes a short record. `address` is the word after it, which only reads and writes use.
#[inline(always)]
pub(super) fn decode_short(first: First, address: u64) -> Option<Kind> {
    let site = SiteId(first.site());
    let exit = |outcome| Kind::Exit { site, outcome, above: 0 };
    let bits = first.site();
    let access =
        Access { address, size: bits & MAX_ACCESS, atomic: bits & ATOMIC != 0, unaligned: bits & UNALIGNED != 0 };
    Some(match first.action() {
        action::ENTER => Kind::Enter { site, start: Start::Recorded },
        action::EXIT => exit(Outcome::Returned),
        action::TAIL_EXIT => exit(Outcome::TailCall),
        action::UNWOUND => exit(Outcome::Unwound),
        action::READ => Kind::Read(access),
        action::WRITE => Kind::Write(access),
        _ => return None,
    })
}

/// If `words` start with a read or a write, returns it and the words after it.
#[inline(always)]
pub(super) fn decode_access(words: &[Word]) -> Option<(Kind, &[Word])> {
    let (pair, rest) = words.split_first_chunk::<2>()?;
    let first = First(word_at(pair, 0));
    if first.is_extended() || !matches!(first.action(), action::READ | action::WRITE) {
        return None;
    }
    Some((decode_short(first, word_at(pair, 1))?, rest))
}

/// Decodes any record of a kind that the model has. An event gets a parent only if its record names one.
#[inline]
pub(super) fn decode(words: &[Word]) -> Option<(Kind, Fields<'_>)> {
    let word = |index| word_at(words, index);
    let first = First(word(0));
    if !first.is_extended() {
        return Some((decode_short(first, word(1))?, Fields::EMPTY));
    }
    let code = usize::from(first.flags() & flag::CODE);
    let (site, above, span) = (SiteId(word(1) as u32), (word(1) >> 32) as u32, SpanId::new(word(2)));
    let start = Start::ALL.get(code).copied().unwrap_or(Start::Unknown);
    let outcome = Outcome::ALL.get(code).copied().unwrap_or(Outcome::Unknown);
    let origin = if first.flags() & flag::HEAP == 0 { Origin::Annotation } else { Origin::Heap };
    let kind = match first.kind() {
        kind::ENTER => Kind::Enter { site, start },
        kind::EXIT => Kind::Exit { site, outcome, above },
        kind::BEGIN => Kind::Begin { site, span: span?, parent: SpanId::new(word(3)), start },
        kind::RESUME => Kind::Resume { site, span: span?, start },
        kind::SUSPEND => Kind::Suspend { site, span: span?, outcome, above },
        kind::END => Kind::End { site, span: span?, outcome },
        kind::UPDATE => Kind::Update { site, span: span? },
        kind::FOLLOWS => Kind::Follows { site, span: span?, cause: SpanId::new(word(3))? },
        kind::WAKE => Kind::Wake { site, span: span? },
        kind::EVENT => Kind::Event { site, parent: None },
        kind::EVENT_IN => Kind::Event { site, parent: span },
        kind::ANNOTATE => Kind::Annotate(Region { site, address: word(2), count: word(3), origin, start }),
        kind::RELEASE => Kind::Release { address: word(1), origin },
        kind::LOST => {
            Kind::Lost { count: word(1), cause: LossCause::ALL.get(code).copied().unwrap_or(LossCause::Unknown) }
        }
        kind::CPU => Kind::Cpu { cpu: word(1) as u32 },
        _ => return None,
    };
    Some((kind, Fields::from_bytes(words.get(first.words_before_values()..).unwrap_or(&[]).as_flattened())))
}

/// Appends a record that comes `delta` ticks after the last. Its values must fit, and an access must be at most
/// [`MAX_ACCESS`] bytes.
#[inline]
pub(super) fn encode(out: &mut Vec<Word>, kind: Kind, values: &[Word], delta: u32) {
    let short = |out: &mut Vec<Word>, action, site| out.push(First::short(action, site).after(delta).to_le_bytes());
    let plain = |site: SiteId| values.is_empty() && site.0 < 1 << 28;
    let heap = |origin| if origin == Origin::Heap { flag::HEAP } else { 0 };
    let id = |span: Option<SpanId>| span.map_or(0, SpanId::get);
    let (site, span) = (kind.site().unwrap_or_default().0, id(kind.span()));
    let at = |above| site_word(site, above);
    let (code, flags, fixed): (u8, u8, &[u64]) = match kind {
        Kind::Enter { site, start: Start::Recorded } if plain(site) => return short(out, action::ENTER, site.0),
        Kind::Exit { site, outcome: Outcome::Returned, above: 0 } if plain(site) => {
            return short(out, action::EXIT, site.0);
        }
        Kind::Read(access) | Kind::Write(access) => {
            let bits =
                access.size | if access.atomic { ATOMIC } else { 0 } | if access.unaligned { UNALIGNED } else { 0 };
            short(out, if matches!(kind, Kind::Read(_)) { action::READ } else { action::WRITE }, bits);
            return out.push(access.address.to_le_bytes());
        }
        Kind::Enter { start, .. } => (kind::ENTER, start as u8, &[at(0)]),
        Kind::Exit { outcome, above, .. } => (kind::EXIT, outcome as u8, &[at(above)]),
        Kind::Begin { parent, start, .. } => (kind::BEGIN, start as u8, &[at(0), span, id(parent)]),
        Kind::Resume { start, .. } => (kind::RESUME, start as u8, &[at(0), span]),
        Kind::Suspend { outcome, above, .. } => (kind::SUSPEND, outcome as u8, &[at(above), span]),
        Kind::End { outcome, .. } => (kind::END, outcome as u8, &[at(0), span]),
        Kind::Update { .. } => (kind::UPDATE, 0, &[at(0), span]),
        Kind::Follows { cause, .. } => (kind::FOLLOWS, 0, &[at(0), span, cause.get()]),
        Kind::Wake { .. } => (kind::WAKE, 0, &[at(0), span]),
        Kind::Event { parent, .. } => (kind::EVENT_IN, 0, &[at(0), id(parent)]),
        Kind::Annotate(Region { address, count, origin, start, .. }) => {
            (kind::ANNOTATE, start as u8 | heap(origin), &[at(0), address, count])
        }
        Kind::Release { address, origin } => (kind::RELEASE, heap(origin), &[address]),
        Kind::Lost { count, cause } => (kind::LOST, cause as u8, &[count]),
        Kind::Cpu { cpu } => (kind::CPU, 0, &[cpu.into()]),
        Kind::Reserved(never) => never.unreachable(),
    };
    let first = First::extended(code, flags, 1 + fixed.len() + values.len()).after(delta);
    out.extend(std::iter::once(first).chain(fixed.iter().copied()).map(u64::to_le_bytes));
    out.extend_from_slice(values);
}
