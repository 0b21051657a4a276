//! Decodes bits as the metadata's types say, into a flat list of values.

use crate::ctf::tsdl::{Integer, Length, Member, Metadata, Name, Reference, Scope, TypeId, TypeKind, find_label};
use crate::window::Window;

/// The most values that one event, with its packet's, can have.
const MAX_VALUES: usize = 1 << 20;
/// Stepping over this many members or bytes costs as much work as one value.
pub(super) const STEPS_PER_VALUE: usize = 8;
const PAST_THE_END: Fault = Fault::Bad("a field runs past the end of its packet");
const SCOPES: usize = Scope::Payload as usize + 1;

/// Why decoding stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// More of the file must be in memory.
    Short,
    /// The stream has cost far more work than its size explains.
    Exhausted,
    Bad(&'static str),
}

/// One decoded field. The fields inside it follow it in the list.
#[derive(Clone, Copy, Debug)]
struct Value {
    type_id: TypeId,
    name: Name,
    /// The index after the last value inside it; `u32::MAX` until that is known.
    end: u32,
    /// For text or bytes, how many there are.
    length: Option<u32>,
    /// A number's bits, sign-extended, or where text or bytes are in the file.
    bits: u64,
}

/// The values of the current packet and event.
#[derive(Debug, Default)]
pub(super) struct Values {
    list: Vec<Value>,
    roots: [Option<usize>; SCOPES],
    /// The structs that are being decoded, the outermost first.
    open: Vec<usize>,
}

impl Values {
    /// Removes the values of `scope` and of all later scopes.
    pub(super) fn forget(&mut self, scope: Scope) {
        let later = &mut self.roots[scope as usize..];
        self.list.truncate(later.iter().flatten().next().copied().unwrap_or(usize::MAX));
        later.fill(None);
        self.open.clear();
        // Free large buffers, or one huge event in each of many streams would add up to too much memory.
        if self.list.capacity() > 1 << 14 {
            self.list.shrink_to_fit();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = usize> + Clone + use<'_> {
        let end = self.list.len().min(self.list[parent].end as usize);
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(parent + 1), move |&index| within(self.list[index].end as usize))
    }
}

/// Positions in a file, in bits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    /// The packet's start, from which alignment counts.
    pub(super) packet: u64,
    pub(super) at: u64,
    /// No field may extend past this position.
    pub(super) limit: u64,
    /// How many more values the stream may decode.
    pub(super) fuel: u64,
}

impl Cursor {
    pub(super) fn spend(&mut self, work: usize) -> Result<(), Fault> {
        self.fuel = self.fuel.saturating_sub(work as u64);
        if self.fuel == 0 { Err(Fault::Exhausted) } else { Ok(()) }
    }
}

pub(super) struct Decoder<'a> {
    pub(super) metadata: &'a Metadata,
    pub(super) window: &'a Window,
    pub(super) values: &'a mut Values,
    pub(super) cursor: &'a mut Cursor,
}

impl Decoder<'_> {
    pub(super) fn scope(&mut self, scope: Scope, type_id: TypeId) -> Result<(), Fault> {
        self.values.roots[scope as usize] = Some(self.values.list.len());
        self.value(Member { name: Name::default(), type_id })
    }

    /// The parser limits the depth of types, and so of this recursion.
    fn value(&mut self, Member { name, type_id }: Member) -> Result<(), Fault> {
        let (declared, index) = (self.metadata.type_of(type_id), self.values.list.len());
        if index >= MAX_VALUES {
            return Err(Fault::Bad("an event has more than 1048576 values"));
        }
        self.cursor.spend(1)?;
        self.cursor.at += self.cursor.packet.wrapping_sub(self.cursor.at) & u64::from(declared.align - 1);
        if self.cursor.at.saturating_add(declared.least_bits) > self.cursor.limit {
            return Err(PAST_THE_END);
        }
        self.values.list.push(Value { type_id, name, end: u32::MAX, length: None, bits: 0 });
        match &declared.kind {
            TypeKind::Integer(integer) | TypeKind::Float(integer) | TypeKind::Enum(integer, _) => {
                self.values.list[index].bits = self.integer(*integer)?;
            }
            TypeKind::String => {
                let room = usize::try_from((self.cursor.limit - self.cursor.at) / 8).unwrap_or(usize::MAX);
                let loaded = self.window.held(self.cursor.at / 8);
                let searched = &loaded[..loaded.len().min(room)];
                let length = searched.iter().position(|&byte| byte == 0);
                self.cursor.spend(length.unwrap_or(searched.len()) / STEPS_PER_VALUE)?;
                self.bytes(index, length.ok_or(if loaded.len() < room { Fault::Short } else { PAST_THE_END })? as u64)?;
                self.cursor.at += 8;
            }
            TypeKind::Struct(members) => {
                self.values.open.push(index);
                members.iter().try_for_each(|&member| self.value(member))?;
                self.values.open.pop();
            }
            TypeKind::Variant(tag, options) => {
                let option = self.option(tag.as_ref().ok_or(Fault::Bad("a variant has no tag"))?, options)?;
                self.value(option)?;
            }
            TypeKind::Array(item, length) => self.array(index, *item, length)?,
        }
        self.values.list[index].end = self.values.list.len() as u32;
        Ok(())
    }

    fn integer(&mut self, integer: Integer) -> Result<u64, Fault> {
        let (skipped, bits) = ((self.cursor.at % 8) as u32, u32::from(integer.bits));
        let loaded = self.window.held(self.cursor.at / 8);
        let mut wide = [0; 16];
        if let Some(whole) = loaded.first_chunk() {
            wide = *whole;
        } else if loaded.len() >= (skipped + bits).div_ceil(8) as usize {
            wide[..loaded.len()].copy_from_slice(loaded);
        } else {
            return Err(Fault::Short);
        }
        self.cursor.at += u64::from(bits);
        // Big-endian fields fill a byte from its top bit, little-endian ones from its bottom bit.
        let at_top = if integer.big_endian.unwrap_or(self.metadata.big_endian) {
            (u128::from_be_bytes(wide) << skipped >> 64) as u64
        } else {
            ((u128::from_le_bytes(wide) >> skipped) as u64) << (64 - bits)
        };
        Ok(if integer.signed { (at_top as i64 >> (64 - bits)) as u64 } else { at_top >> (64 - bits) })
    }

    fn bytes(&mut self, index: usize, length: u64) -> Result<(), Fault> {
        let start = self.cursor.at / 8;
        if (self.window.held(start).len() as u64) < length {
            return Err(Fault::Short);
        }
        let value = &mut self.values.list[index];
        (value.bits, value.length) = (start, Some(length as u32));
        self.cursor.at += length * 8;
        Ok(())
    }

    fn array(&mut self, index: usize, type_id: TypeId, length: &Length) -> Result<(), Fault> {
        let count = match length {
            Length::Fixed(count) => *count,
            Length::Field(reference) => {
                let field = self.resolve(reference)?;
                let (TypeKind::Integer(_) | TypeKind::Enum(..)) = self.metadata.type_of(field.type_id).kind else {
                    return Err(Fault::Bad("a sequence's length is not an integer"));
                };
                field.bits
            }
        };
        let item = self.metadata.type_of(type_id);
        if count.saturating_mul(item.least_bits) > self.cursor.limit - self.cursor.at {
            return Err(Fault::Bad("an array is longer than its packet"));
        }
        if let TypeKind::Integer(Integer { bits: 8, signed, text, .. }) = item.kind
            && (text || !signed)
            && item.align <= 8
            && self.cursor.at.is_multiple_of(8)
        {
            return self.bytes(index, count);
        }
        if count > MAX_VALUES as u64 {
            return Err(Fault::Bad("an array has more than 1048576 items"));
        }
        (0..count).try_for_each(|_| self.value(Member { name: Name::default(), type_id }))
    }

    fn option(&mut self, tag: &Reference, options: &[Member]) -> Result<Member, Fault> {
        let (tag, metadata) = (self.resolve(tag)?, self.metadata);
        let TypeKind::Enum(integer, labels) = &metadata.type_of(tag.type_id).kind else {
            return Err(Fault::Bad("a variant's tag is not an enum"));
        };
        self.cursor.spend(options.len() / STEPS_PER_VALUE)?;
        let chosen = find_label(labels, integer.number(tag.bits)).and_then(|index| {
            let label = labels[index].name;
            let unprefixed = || options.iter().find(|option| metadata.name(option.name) == metadata.spelling(label));
            options.iter().find(|option| option.name == label).or_else(unprefixed)
        });
        chosen.copied().ok_or(Fault::Bad("a variant's tag selects none of its options"))
    }

    fn resolve(&mut self, reference: &Reference) -> Result<Value, Fault> {
        let (values, mut steps) = (&*self.values, 0);
        let mut follow = |start: usize| {
            let member = |parent, name: &Name| {
                values.children(parent).inspect(|_| steps += 1).find(|&child| values.list[child].name == *name)
            };
            reference.path.iter().try_fold(start, member).filter(|&found| values.list[found].end != u32::MAX)
        };
        let found = match reference.scope {
            Some(scope) => values.roots[scope as usize].and_then(follow),
            None => {
                values.open.iter().rev().chain(values.roots.iter().rev().flatten()).find_map(|&start| follow(start))
            }
        };
        self.cursor.spend(steps / STEPS_PER_VALUE)?;
        found.map(|index| values.list[index]).ok_or(Fault::Bad("a length or tag names no earlier field"))
    }
}

/// Decoded values, with the metadata and file bytes that are needed to interpret them.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) metadata: &'a Metadata,
    pub(super) window: &'a Window,
    pub(super) values: &'a Values,
}

impl<'a> View<'a> {
    pub(super) fn root(self, scope: Scope) -> Option<Node<'a>> {
        self.values.roots[scope as usize].map(|index| Node { view: self, index })
    }

    /// The member of `scope` that has this name.
    pub(super) fn field(self, scope: Scope, name: &str) -> Option<Node<'a>> {
        self.root(scope)?.children().find(|child| child.name() == name)
    }

    pub(super) fn number(self, scope: Scope, name: &str) -> Option<u64> {
        self.field(scope, name)?.number()
    }
}

/// One value of a [`View`].
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub(super) view: View<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    fn value(self) -> &'a Value {
        &self.view.values.list[self.index]
    }

    pub(super) fn type_id(self) -> TypeId {
        self.value().type_id
    }

    pub(super) fn kind(self) -> &'a TypeKind {
        &self.view.metadata.type_of(self.type_id()).kind
    }

    pub(super) fn name(self) -> &'a str {
        self.view.metadata.name(self.value().name)
    }

    pub(super) fn bits(self) -> u64 {
        self.value().bits
    }

    /// The type of an integer or enum.
    pub(super) fn integer(self) -> Option<Integer> {
        if let TypeKind::Integer(integer) | TypeKind::Enum(integer, _) = self.kind() { Some(*integer) } else { None }
    }

    pub(super) fn number(self) -> Option<u64> {
        self.integer().map(|_| self.bits())
    }

    /// The bytes of a string, or of an array of bytes, while they are in the window.
    pub(super) fn bytes(self) -> Option<&'a [u8]> {
        self.view.window.held(self.bits()).get(..self.value().length? as usize)
    }

    /// The bytes before the first NUL.
    pub(super) fn text(self) -> Option<&'a [u8]> {
        self.bytes()?.split(|&byte| byte == 0).next()
    }

    pub(super) fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        self.view.values.children(self.index).map(move |index| Node { index, ..self })
    }

    /// All values inside it, at any depth, in the order of their bits.
    pub(super) fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.index + 1..self.view.values.len().min(self.value().end as usize)).map(move |index| Node { index, ..self })
    }
}
