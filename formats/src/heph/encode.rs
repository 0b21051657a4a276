//! Encodes packets.

use std::fmt::Write;

use aftertrace_core::trace::{Catalog, Datum, Fields, Nanos, Omissions, Text};
use aftertrace_core::wire::text::prefix;

use super::packet::{EPOCH, EVENT_MAGIC, METADATA_MAGIC, PREFIX, kind};

/// The largest packet, chosen to fit in a UDP datagram.
const MAX_PACKET: usize = 65_000;
/// Heph's converter can fail on a longer packet, depending on its offset in the file.
const MAX_PLAIN_PACKET: usize = 128;
/// The size of an event packet with an empty description and no attributes.
const EMPTY_EVENT: usize = 42;
const CUT: &str = "…";

/// Everything in an event packet before its description.
#[derive(Clone, Copy, Debug)]
pub(super) struct EventHeader {
    pub(super) stream: u32,
    pub(super) counter: u32,
    pub(super) substream: u64,
    pub(super) start: Nanos,
    pub(super) end: Nanos,
}

pub(super) fn epoch_packet(unix_ns: u64) -> Vec<u8> {
    let option = [&(EPOCH.len() as u16).to_be_bytes(), EPOCH.as_bytes(), &unix_ns.to_be_bytes()].concat();
    [&METADATA_MAGIC[..], &((PREFIX + option.len()) as u32).to_be_bytes(), &option].concat()
}

#[derive(Debug, Default)]
pub(super) struct Encoder {
    /// Whether to keep within what Heph's converter can take.
    pub(super) plain: bool,
    pub(super) out: Vec<u8>,
    /// Where the current packet starts in `out`, and the offset that it must not pass.
    start: usize,
    limit: usize,
    text: String,
    as_text: u64,
    changed: u64,
    left_out: u64,
}

impl Encoder {
    /// Starts a packet. The description is cut if need be, so that the attributes in `extras` always fit.
    #[inline]
    pub(super) fn begin(&mut self, header: EventHeader, description: &str, extras: &[Option<(&str, &str)>]) {
        self.start = self.out.len();
        self.limit = self.start + if self.plain { MAX_PLAIN_PACKET } else { MAX_PACKET };
        let mut fixed = [0; EMPTY_EVENT - 2];
        fixed[..4].copy_from_slice(&EVENT_MAGIC);
        fixed[8..12].copy_from_slice(&header.stream.to_be_bytes());
        fixed[12..16].copy_from_slice(&header.counter.to_be_bytes());
        fixed[16..]
            .copy_from_slice([header.substream, header.start.0, header.end.0].map(u64::to_be_bytes).as_flattened());
        self.out.extend_from_slice(&fixed);
        let reserved: usize = extras.iter().flatten().map(|(name, value)| 2 + name.len() + 1 + 2 + value.len()).sum();
        self.string(description, false, self.limit - reserved);
        for (name, value) in extras.iter().flatten() {
            self.string(name, false, self.limit);
            self.out.push(kind::STRING);
            self.string(value, false, self.limit);
        }
    }

    #[inline]
    pub(super) fn end(&mut self) {
        let size = (self.out.len() - self.start) as u32;
        self.out[self.start + 4..self.start + PREFIX].copy_from_slice(&size.to_be_bytes());
    }

    /// Writes a `@process`, `@thread` or `@lost` event. Each has one numeric and one text attribute.
    pub(super) fn own_event(&mut self, header: EventHeader, name: &str, number: (&str, u64), text: (&str, &str)) {
        self.begin(header, name, &[]);
        self.attribute(&Catalog::default(), number.0, Datum::Uint(number.1));
        self.attribute(&Catalog::default(), text.0, Datum::Str(text.1.into()));
        self.end();
    }

    /// Adds an attribute, cut or left out if the packet has no room for it.
    pub(super) fn attribute<'a>(&mut self, catalog: &Catalog, name: &str, datum: Datum<'a>) {
        let before = self.out.len();
        self.string(name, false, self.out.len() + MAX_PACKET);
        let first = |parts: Fields<'a>| parts.iter().next().map_or(Datum::Elided, |(_, inner)| inner);
        let datum = if let Datum::Some(parts) = datum { first(parts) } else { datum };
        if let (Datum::Array(items), false) = (datum, self.plain) {
            self.array(catalog, items);
        } else {
            let kind = self.kind_of(datum);
            self.out.push(kind);
            self.value(catalog, kind, datum);
        }
        if self.out.len() > self.limit {
            self.out.truncate(before);
            self.left_out += 1;
        }
    }

    fn array(&mut self, catalog: &Catalog, items: Fields<'_>) {
        let mut kinds = items.iter().map(|(_, item)| self.kind_of(item));
        let first = kinds.next().unwrap_or(kind::UNSIGNED);
        let kind = if kinds.all(|kind| kind == first) { first } else { kind::STRING };
        self.out.push(kind | kind::ARRAY);
        let count_at = self.out.len();
        self.out.extend([0; 2]);
        // An item takes two bytes or more, so the packet fills up before the count can overflow.
        let (mut count, mut cut) = (0u16, items.is_cut());
        for (_, item) in items {
            let before = self.out.len();
            self.value(catalog, kind, item);
            if self.out.len() > self.limit {
                self.out.truncate(before);
                cut = true;
                break;
            }
            count += 1;
        }
        self.changed += u64::from(cut);
        self.out[count_at..count_at + 2].copy_from_slice(&count.to_be_bytes());
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "any other value is written as text")]
    fn kind_of(&self, datum: Datum<'_>) -> u8 {
        match datum {
            Datum::Uint(_) | Datum::Pointer(_) => kind::UNSIGNED,
            Datum::Int(_) => kind::SIGNED,
            Datum::F32(number) if !self.plain || number.is_finite() => kind::FLOAT,
            Datum::F64(number) if !self.plain || number.is_finite() => kind::FLOAT,
            _ => kind::STRING,
        }
    }

    fn value(&mut self, catalog: &Catalog, kind: u8, datum: Datum<'_>) {
        let word = match (kind, datum) {
            (kind::UNSIGNED, Datum::Uint(number) | Datum::Pointer(number)) => number,
            (kind::SIGNED, Datum::Int(number)) => number as u64,
            (kind::FLOAT, Datum::F32(number)) => f64::from(number).to_bits(),
            (kind::FLOAT, Datum::F64(number)) => number.to_bits(),
            (_, Datum::Str(text @ Text { cut, .. }) | Datum::Formatted(text @ Text { cut, .. })) => {
                return match str::from_utf8(text.bytes) {
                    Ok(valid) => self.string(valid, cut, self.limit),
                    Err(_) => self.string(&text.to_str(), cut, self.limit),
                };
            }
            _ => {
                let mut text = std::mem::take(&mut self.text);
                text.clear();
                // Writing to a `String` cannot fail.
                let _ = write!(text, "{}", datum.display(catalog));
                self.string(&text, false, self.limit);
                self.text = text;
                self.as_text += 1;
                return;
            }
        };
        self.out.extend_from_slice(&word.to_be_bytes());
    }

    /// Adds a string. If it would pass `limit`, it is cut and ends in an ellipsis.
    #[inline]
    fn string(&mut self, mut text: &str, cut: bool, limit: usize) {
        let room = limit.saturating_sub(self.out.len() + 2);
        let mut ellipsis = if cut { CUT } else { "" };
        let mut changed = text.len() + ellipsis.len() > room;
        if changed {
            (text, ellipsis) = (prefix(text, room.saturating_sub(CUT.len())), CUT);
        }
        self.out.extend_from_slice(&((text.len() + ellipsis.len()) as u16).to_be_bytes());
        let at = self.out.len();
        self.out.extend_from_slice(text.as_bytes());
        if !ellipsis.is_empty() {
            self.out.extend_from_slice(ellipsis.as_bytes());
        }
        if self.plain {
            // Heph's converter copies text into JSON without escaping it.
            for byte in &mut self.out[at..] {
                let safe = match *byte {
                    b'"' => b'\'',
                    b'\\' => b'/',
                    other => other.max(b' '),
                };
                changed |= std::mem::replace(byte, safe) != safe;
            }
        }
        self.changed += u64::from(changed);
    }

    pub(super) fn add_omissions(&self, omissions: &mut Omissions) {
        omissions.add("values written as text", self.as_text);
        omissions.add("names and values cut or changed to fit", self.changed);
        omissions.add("values left out of full packets", self.left_out);
    }
}
