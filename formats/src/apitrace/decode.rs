//! The header, and the details and values of one event at a time.

use std::io::Read;

use aftertrace_core::trace::{Datum, Fields, FieldsBuf, Text};

use super::codes::{PROCESS_NAME, VERSION, detail, tag};
use super::conventions::{FILTER, OURS, PID, STARTED};
use super::signatures::{Function, FunctionKind, Signatures, StructKind};
use super::source::{Decompressor, ReadError, ReadResult};

const MAX_NESTING: usize = 64;
/// Textures and buffers can be huge, so these limit the bytes kept of one string or blob, and of one event's values.
const KEPT_TEXT: usize = 1 << 20;
const KEPT_VALUES: usize = 4 << 20;

/// The slot that a value goes to. A value without a slot is parsed only for the signatures that it may define.
type Slot = Option<u16>;

#[derive(Debug)]
pub(super) struct Decoder<R> {
    pub(super) source: Decompressor<R>,
    pub(super) signatures: Signatures,
    pub(super) version: u64,
    text: Vec<u8>,
}

/// The arguments and other details of one event.
#[derive(Debug, Default)]
pub(super) struct Details {
    /// The site's fields.
    pub(super) fields: FieldsBuf,
    /// The extra arguments that follow the site's fields, numbered from slot 0.
    pub(super) extras: FieldsBuf,
    pub(super) thread: Option<u64>,
    /// Whether the fields include a backtrace or the fake flag.
    pub(super) detailed: bool,
}

fn slot(index: impl TryInto<u16>) -> Slot {
    index.try_into().ok().filter(|&slot| usize::from(slot) < FieldsBuf::MAX_SLOTS)
}

fn integer(number: i128) -> Datum<'static> {
    let narrow = u64::try_from(number).map(Datum::Uint).or_else(|_| i64::try_from(number).map(Datum::Int));
    narrow.unwrap_or(Datum::Int128(number))
}

impl<R: Read> Decoder<R> {
    pub(super) fn new(source: Decompressor<R>) -> Decoder<R> {
        Decoder { source, signatures: Signatures::default(), version: 0, text: Vec::new() }
    }

    pub(super) fn header(&mut self) -> ReadResult<()> {
        self.version = self.source.uint()?;
        if self.version > VERSION {
            let problem = format!("its version is {}, and the last known is {VERSION}", self.version);
            return Err(ReadError::Damaged(problem));
        }
        if self.version < 6 {
            return Ok(());
        }
        let _semantic_version = self.source.uint()?;
        loop {
            let name = self.signatures.name(&mut self.source)?;
            if name.is_empty() {
                return Ok(());
            }
            let value = self.signatures.name(&mut self.source)?;
            self.signatures.ours |= (name.as_str(), value.as_str()) == OURS;
            let process = &mut self.signatures.catalog.process;
            match name.as_str() {
                PROCESS_NAME => process.program = value,
                PID => process.pid = value.parse().unwrap_or(0),
                STARTED => process.started_unix_ns = value.parse().unwrap_or(0),
                FILTER => process.filter = value,
                _ => {}
            }
        }
    }

    /// Reads the rest of an event. `function` is `None` in a leave from a call that is not open.
    pub(super) fn details(&mut self, function: Option<Function>, entering: bool, to: &mut Details) -> ReadResult<()> {
        to.fields.clear();
        to.extras.clear();
        (to.thread, to.detailed) = (None, false);
        let foreign = function.filter(|function| entering && function.kind == FunctionKind::Foreign);
        let [backtrace, fake] = [1, 2].map(|after| foreign.map(|function| function.returned + after));
        loop {
            match self.source.byte()? {
                detail::END => return Ok(()),
                detail::ARGUMENT => match (self.source.uint()?, function) {
                    (index, Some(Function { arguments, returned, .. })) if index < arguments.into() => {
                        self.value(&mut to.fields, slot(index + u64::from(index >= returned.into())), 0)?;
                    }
                    (index, _) => {
                        let extra = function.and_then(|function| slot(index - u64::from(function.arguments)));
                        self.value(&mut to.extras, extra, 0)?;
                    }
                },
                detail::RETURNED => self.value(&mut to.fields, function.and_then(|found| slot(found.returned)), 0)?,
                detail::THREAD if self.version < 4 => to.thread = Some(self.source.uint()?),
                detail::BACKTRACE => {
                    let (array, frames) = (Datum::Array(Fields::EMPTY), self.source.length()?);
                    self.group(&mut to.fields, backtrace, array, frames, |decoder, out, _, slot| {
                        let frame = decoder.signatures.frame(&mut decoder.source)?;
                        push(out, slot, Datum::Variant(frame, Fields::EMPTY));
                        Ok(())
                    })?;
                    to.detailed |= backtrace.is_some();
                }
                detail::FLAGS => {
                    let fake = fake.filter(|_| to.fields.size() < 2 * KEPT_VALUES);
                    if self.source.uint()? & u64::from(detail::FLAG_FAKE) != 0 {
                        push(&mut to.fields, fake, Datum::Bool(true));
                        to.detailed |= fake.is_some();
                    }
                }
                other => return Err(ReadError::Damaged(format!("a call has the unknown detail {other}"))),
            }
        }
    }

    fn value(&mut self, out: &mut FieldsBuf, slot: Slot, depth: usize) -> ReadResult<()> {
        if depth > MAX_NESTING {
            return Err(ReadError::Excessive(format!("values nest more than {MAX_NESTING} deep")));
        }
        let slot = within_budget(out, slot);
        let source = &mut self.source;
        let datum = match source.byte()? {
            tag::NULL => Datum::Null,
            tag::FALSE => Datum::Bool(false),
            tag::TRUE => Datum::Bool(true),
            tag::NEGATIVE => integer(-i128::from(source.uint()?)),
            tag::UINT => Datum::Uint(source.uint()?),
            tag::FLOAT => Datum::F32(f32::from_le_bytes(source.array()?)),
            tag::DOUBLE => Datum::F64(f64::from_le_bytes(source.array()?)),
            tag::POINTER => Datum::Pointer(source.uint()?),
            tag::STRING => Datum::Str(self.text()?),
            tag::BLOB => Datum::Bytes(self.text()?),
            tag::WIDE_STRING => Datum::Str(self.wide_text()?),
            tag::BITMASK => Datum::Flags(self.signatures.bitmask(source)?, source.uint()?),
            tag::ENUM => match self.signatures.enumerator(source, self.version)? {
                (_, Some(variant)) => Datum::Variant(variant, Fields::EMPTY),
                (number, None) => integer(number),
            },
            tag::ARRAY => {
                let count = source.length()?;
                let item = |decoder: &mut Self, out: &mut _, _, slot| decoder.value(out, slot, depth + 1);
                return self.group(out, slot, Datum::Array(Fields::EMPTY), count, item);
            }
            tag::STRUCT => return self.structure(out, slot, depth),
            tag::TWO_FORMS if self.signatures.ours => {
                self.value(out, None, depth + 1)?;
                self.exact()?
            }
            tag::TWO_FORMS => {
                self.value(out, slot, depth + 1)?;
                return self.value(out, None, depth + 1);
            }
            other => return Err(ReadError::Damaged(format!("a value has the unknown tag {other}"))),
        };
        push(out, slot, datum);
        Ok(())
    }

    fn structure(&mut self, out: &mut FieldsBuf, to: Slot, depth: usize) -> ReadResult<()> {
        let found = self.signatures.structure(&mut self.source)?;
        let (outer, named, members) = match found.kind {
            StructKind::Some => (Datum::Some(Fields::EMPTY), false, found.members),
            StructKind::Tuple => (Datum::Tuple(Fields::EMPTY), false, found.members),
            StructKind::Struct(shape) => (Datum::Struct(shape, Fields::EMPTY), true, found.members),
            StructKind::Variant(shape) => {
                self.value(out, None, depth + 1)?;
                (Datum::Variant(shape, Fields::EMPTY), true, found.members.saturating_sub(1))
            }
        };
        self.group(out, to, outer, members, |decoder, out, index, kept| {
            decoder.value(out, if named { kept.and(slot(index)) } else { kept }, depth + 1)
        })
    }

    /// Reads `count` parts of `outer`. `part` is given each one's index, and slot 0 if it is to be kept.
    fn group(
        &mut self,
        out: &mut FieldsBuf,
        slot: Slot,
        outer: Datum<'_>,
        count: usize,
        mut part: impl FnMut(&mut Self, &mut FieldsBuf, usize, Slot) -> ReadResult<()>,
    ) -> ReadResult<()> {
        let group = within_budget(out, slot).map(|slot| out.begin(slot, outer));
        let mut cut = count > FieldsBuf::MAX_SLOTS && !matches!(outer, Datum::Array(_));
        for index in 0..count {
            let kept = group.is_some() && out.size() < KEPT_VALUES;
            cut |= !kept;
            part(self, out, index, kept.then_some(0))?;
        }
        if let Some(group) = group {
            out.end(group, cut);
        }
        Ok(())
    }

    fn text(&mut self) -> ReadResult<Text<'_>> {
        let length = self.source.length()?;
        self.source.bytes(length, KEPT_TEXT, &mut self.text)?;
        Ok(Text { bytes: &self.text, cut: length > KEPT_TEXT })
    }

    /// Reads a wide string. Its units are UTF-32, or UTF-16 if it was recorded on Windows.
    fn wide_text(&mut self) -> ReadResult<Text<'_>> {
        let (length, mut units) = (self.source.length()?, Vec::new());
        for _ in 0..length.min(KEPT_TEXT / 4) {
            match self.source.uint()? {
                unit @ ..0x1_0000 => units.push(unit as u16),
                point => {
                    let character = u32::try_from(point).ok().and_then(char::from_u32);
                    units.extend_from_slice(character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf16(&mut [0; 2]));
                }
            }
        }
        (KEPT_TEXT / 4..length).try_for_each(|_| self.source.uint().map(drop))?;
        self.text = String::from_utf16_lossy(&units).into_bytes();
        Ok(Text { bytes: &self.text, cut: length > KEPT_TEXT / 4 })
    }

    /// The second form of a value in our own files: a blob of the words that it was recorded as.
    fn exact(&mut self) -> ReadResult<Datum<'_>> {
        if self.source.byte()? != tag::BLOB {
            return Err(ReadError::Damaged("the exact form of a value is not a blob".into()));
        }
        let Text { bytes, cut } = self.text()?;
        Ok(match Fields::from_bytes(bytes).get(0) {
            // Only text can be that long, and its bytes follow one head word.
            _ if cut => Datum::Str(Text { bytes: &bytes[8..], cut }),
            Some(Datum::Array(_) | Datum::Tuple(_) | Datum::Some(_) | Datum::Struct(..) | Datum::Variant(..)) => {
                Datum::Elided
            }
            Some(Datum::Flags(..)) | None => Datum::Elided,
            Some(scalar) => scalar,
        })
    }
}

fn push(out: &mut FieldsBuf, slot: Slot, datum: Datum<'_>) {
    if let Some(slot) = slot {
        out.push(slot, datum);
    }
}

/// Once an event's values are over their size limit, each further value is stored as elided, up to the number of slots.
fn within_budget(out: &mut FieldsBuf, slot: Slot) -> Slot {
    if out.size() < KEPT_VALUES {
        return slot;
    }
    push(out, slot.filter(|_| out.size() < KEPT_VALUES + KEPT_TEXT + 8 * FieldsBuf::MAX_SLOTS), Datum::Elided);
    None
}
