//! Finding the executable or library that an address is in.
//!
//! It reads the list that the loader keeps for debuggers. `dl_iterate_phdr` would take a lock, which a crashed thread may
//! hold, and which a forked child would inherit as taken.

use std::ops::Range;

use super::memory::Memory;
use crate::sys::own_memory;

const HEADER_BYTES: u64 = 56;
const MAX_HEADERS: u64 = 64;
const MAX_LIBRARIES: usize = 4096;
const MAX_DYNAMIC_ENTRIES: usize = 1024;
const DT_DEBUG: u64 = 21;
const NT_GNU_BUILD_ID: u32 = 3;

/// An executable or library in memory.
#[derive(Clone, Copy)]
pub(super) struct Loaded {
    /// What was added to the addresses in its file.
    pub(super) bias: u64,
    headers: u64,
    header_count: u64,
    pub(super) name: Name,
}

#[derive(Clone, Copy)]
pub(super) enum Name {
    Executable,
    Vdso,
    /// The address of a C string.
    At(u64),
}

/// A program header.
struct Segment {
    kind: u32,
    flags: u32,
    addresses: Range<u64>,
    align: u64,
}

impl Loaded {
    /// The module that has code at `address`, and the range of that code.
    pub(super) fn with_code_at(memory: &Memory<'_>, address: u64) -> Option<(Loaded, Range<u64>)> {
        let with_code = |module: Loaded| {
            let is_code = |it: &Segment| it.kind == libc::PT_LOAD && it.flags & libc::PF_X != 0;
            let code = module.segments(memory).find(|it| is_code(it) && it.addresses.contains(&address))?;
            Some((module, code.addresses))
        };
        let executable = Loaded::executable(memory)?;
        let vdso = || Loaded::at(memory, own_memory::vdso_address(), Name::Vdso);
        with_code(executable).or_else(|| with_code(vdso()?)).or_else(|| {
            // An entry of the list has the bias, the name, the dynamic section and the next entry.
            let entries =
                std::iter::successors(executable.first_link(memory), |link| memory.word(link.checked_add(24)?));
            let biases = entries.take(MAX_LIBRARIES).map_while(|link| Some((memory.word(link)?, link)));
            let (bias, link) = biases.filter(|&(bias, _)| bias <= address).max()?;
            with_code(Loaded::at(memory, bias, Name::At(memory.word(link.checked_add(8)?)?))?)
        })
    }

    fn executable(memory: &Memory<'_>) -> Option<Loaded> {
        let (headers, header_count) = own_memory::executable_headers();
        let unbiased = Loaded { bias: 0, headers, header_count, name: Name::Executable };
        let start = |kind| unbiased.segment(memory, kind).map(|it| it.start);
        // A static executable may not list its headers, which then are in its first page.
        let bias = start(libc::PT_PHDR).map(|own| headers.wrapping_sub(own));
        Some(Loaded {
            bias: bias.or_else(|| Some((headers & !0xfff).wrapping_sub(start(libc::PT_LOAD)?)))?,
            ..unbiased
        })
    }

    /// A library's first segment has address 0 in its file, and starts with the file's header.
    fn at(memory: &Memory<'_>, bias: u64, name: Name) -> Option<Loaded> {
        (memory.array(bias)? == *b"\x7fELF").then_some(())?;
        let headers = bias.checked_add(memory.word(bias.checked_add(32)?)?)?;
        Some(Loaded { bias, headers, header_count: u16::from_ne_bytes(memory.array(bias + 56)?).into(), name })
    }

    fn first_link(&self, memory: &Memory<'_>) -> Option<u64> {
        let mut entries = self.segment(memory, libc::PT_DYNAMIC)?.step_by(16).take(MAX_DYNAMIC_ENTRIES);
        let entry = entries.find(|&entry| memory.word(entry) == Some(DT_DEBUG))?;
        memory.word(memory.word(entry + 8)?.checked_add(8)?)
    }

    fn raw_headers<'m>(&self, memory: &'m Memory<'_>) -> impl Iterator<Item = [u8; HEADER_BYTES as usize]> + 'm {
        let headers = self.headers;
        (0..self.header_count.min(MAX_HEADERS))
            .map_while(move |index| memory.array(headers.checked_add(index * HEADER_BYTES)?))
    }

    fn segments<'m>(&self, memory: &'m Memory<'_>) -> impl Iterator<Item = Segment> + 'm {
        let bias = self.bias;
        self.raw_headers(memory).map(move |header| {
            let (halves, words) = (header.as_chunks().0, header.as_chunks().0);
            let start = u64::from_ne_bytes(words[2]).wrapping_add(bias);
            Segment {
                kind: u32::from_ne_bytes(halves[0]),
                flags: u32::from_ne_bytes(halves[1]),
                addresses: start..start.saturating_add(u64::from_ne_bytes(words[5])),
                align: u64::from_ne_bytes(words[6]),
            }
        })
    }

    /// The addresses of the first segment of this kind.
    pub(super) fn segment(&self, memory: &Memory<'_>, kind: u32) -> Option<Range<u64>> {
        self.segments(memory).find(|segment| segment.kind == kind).map(|segment| segment.addresses)
    }

    /// Where the module's last segment ends.
    pub(super) fn end(&self, memory: &Memory<'_>) -> u64 {
        self.segments(memory).map(|segment| segment.addresses.end).max().unwrap_or(0)
    }

    pub(super) fn headers_crc(&self, memory: &Memory<'_>) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        self.raw_headers(memory).for_each(|header| crc.update(&header));
        crc.finalize()
    }

    /// Copies the build id to the start of `into`. A note is the sizes of its name and content, its kind, and then
    /// those two, each padded.
    pub(super) fn build_id<'b>(&self, memory: &Memory<'_>, into: &'b mut [u8]) -> Option<&'b [u8]> {
        let (start, length) = self.segments(memory).filter(|it| it.kind == libc::PT_NOTE).find_map(|notes| {
            let (mut note, align) = (notes.addresses.start, notes.align.clamp(4, 8));
            while note < notes.addresses.end.min(notes.addresses.start.saturating_add(1 << 16)) {
                let number = |at| memory.array(note.checked_add(at)?).map(u32::from_ne_bytes);
                let (name_size, size, kind) = (number(0)?, number(4)?, number(8)?);
                let content = note.checked_add(12 + u64::from(name_size))?.checked_next_multiple_of(align)?;
                if kind == NT_GNU_BUILD_ID && name_size == 4 && number(12)?.to_ne_bytes() == *b"GNU\0" {
                    return Some((content, size as usize));
                }
                note = content.checked_add(size.into())?.checked_next_multiple_of(align)?;
            }
            None
        })?;
        let id = into.get_mut(..length)?;
        memory.read(start, id).map(|()| &*id)
    }
}
