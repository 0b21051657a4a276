//! A binary or a debug file on disk: which build it is, and its symbols.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use aftertrace_core::trace::observations::CodeFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache, SymbolKind};

pub struct ElfFile {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    headers_crc: u32,
    /// The name and the CRC-32 of its separate debug file.
    pub debug_link: Option<(String, u32)>,
    pub has_lines: bool,
    /// It has only the symbols that it exports.
    pub is_stripped: bool,
    data: ReadCache<File>,
    /// The functions, by rising address.
    symbols: OnceCell<Vec<(Range<u64>, String)>>,
}

impl ElfFile {
    /// Gives `None` for anything but a regular file in 64-bit ELF. A path from a recording may be that of a pipe.
    pub fn open(path: &Path) -> Option<ElfFile> {
        let data = ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&data).ok()?;
        let debug_link = elf.gnu_debuglink().ok().flatten();
        Some(ElfFile {
            path: path.to_owned(),
            build_id: elf.build_id().ok().flatten().unwrap_or_default().to_vec(),
            headers_crc: crc32fast::hash(object::pod::bytes_of_slice(elf.elf_program_headers())),
            debug_link: debug_link.map(|(name, crc)| (String::from_utf8_lossy(name).into_owned(), crc)),
            has_lines: elf.section_by_name(".debug_line").is_some(),
            is_stripped: elf.symbol_table().is_none(),
            symbols: OnceCell::new(),
            data,
        })
    }

    pub fn is_build_of(&self, module: &CodeFile) -> bool {
        self.build_id == module.build_id && (!module.build_id.is_empty() || self.headers_crc == module.headers_crc)
    }

    /// The symbol that covers `offset`. The nearest one before it will not do: in a stripped file that is another
    /// function's.
    pub fn symbol_at(&self, offset: u64) -> Option<&str> {
        let symbols = self.symbols.get_or_init(|| self.read_symbols().unwrap_or_default());
        let (addresses, name) =
            symbols[..symbols.partition_point(|(addresses, _)| addresses.start <= offset)].last()?;
        addresses.contains(&offset).then_some(name)
    }

    fn read_symbols(&self) -> Option<Vec<(Range<u64>, String)>> {
        let elf = ElfFile64::<Endianness, _>::parse(&self.data).ok()?;
        let functions =
            elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
        let mut symbols: Vec<_> = functions
            .filter_map(|it| Some((it.address()..it.address().saturating_add(it.size()), it.name().ok()?.to_owned())))
            .collect();
        // Of several names for one function, the shortest is the one that programs call it by, and it comes last.
        symbols.sort_by_key(|(addresses, name)| (addresses.start, std::cmp::Reverse(name.len())));
        Some(symbols)
    }
}
