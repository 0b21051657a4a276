//! The ELF file that says what each function id is called.
//!
//! Its section `xray_instr_map` has an entry for each instrumented place, which gives the function's address. Ids count
//! the functions in that order from 1, and the symbol at the address is the name. The file that we write has no code.
//! It has an extra section with the original names, because its symbols are changed to be safe for `llvm-xray`.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use aftertrace_core::files;
use aftertrace_core::trace::{Catalog, Error, Site, SiteKind};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, SymbolKind, elf};

use super::text_event::{self, TextEvent, TextEventBuf};

const MAP_SECTION: &str = "xray_instr_map";
const SITES_SECTION: &str = ".aftertrace.sites";
const TEXT_ADDRESS: u64 = 0x1000;
const FUNCTION_SIZE: u64 = 16;
/// Symbols can share their text, so a small file could otherwise ask for any amount of memory.
const MAX_SYMBOL: usize = 1 << 12;

/// The file of names that goes with a trace.
pub fn names_path(trace: &Path) -> PathBuf {
    files::beside(trace, ".names")
}

/// The names of a trace's functions. Without one, a function is called `#ID`.
#[derive(Clone, Debug, Default)]
pub struct Names(Vec<Option<Site>>);

impl Names {
    /// The names in a names file or an instrumented binary.
    ///
    /// # Errors
    /// When the file cannot be read, or is not ELF with an instrumentation map.
    pub fn open(path: impl AsRef<Path>) -> Result<Names, Error> {
        let path = path.as_ref();
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let names = Names::load(&ReadCache::new(File::open(path).map_err(named)?));
        names.map_err(|problem| named(io::Error::new(io::ErrorKind::InvalidData, problem)).into())
    }

    /// The names in the contents of such a file.
    ///
    /// # Errors
    /// When they are not ELF with an instrumentation map.
    pub fn parse(elf: &[u8]) -> Result<Names, Error> {
        Names::load(elf).map_err(|problem| io::Error::new(io::ErrorKind::InvalidData, problem).into())
    }

    fn load<'data>(data: impl ReadRef<'data>) -> Result<Names, String> {
        let unreadable = |error| format!("not an ELF file with XRay function names: {error}");
        let file = object::File::parse(data).map_err(unreadable)?;
        if let Some(section) = file.section_by_name(SITES_SECTION) {
            let site = |event: TextEvent<'_>| {
                Site::new(SiteKind::Function, &*event.name).with_fields(event.pairs().map(|p| p.0))
            };
            let text = String::from_utf8_lossy(section.data().map_err(unreadable)?);
            return Ok(Names(
                text.lines().take(Catalog::MAX_SITES).map(|line| TextEvent::parse(line).map(site)).collect(),
            ));
        }
        let map = file.section_by_name(MAP_SECTION).ok_or("it has no XRay instrumentation map")?;
        let addresses = function_addresses(&file, map.address(), map.data().map_err(unreadable)?);
        let symbols = file.dynamic_symbols().chain(file.symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
        let symbols: HashMap<_, _> = symbols.map(|symbol| (symbol.address(), symbol)).collect();
        let site = |address| {
            let name = symbols.get(&address)?.name_bytes().ok()?;
            Some(Site::new(SiteKind::Function, String::from_utf8_lossy(&name[..name.len().min(MAX_SYMBOL)])))
        };
        Ok(Names(addresses.into_iter().take(Catalog::MAX_SITES).map(site).collect()))
    }

    pub(super) fn site(&self, id: u32) -> Site {
        let named = (id as usize).checked_sub(1).and_then(|index| self.0.get(index)?.clone());
        named.unwrap_or_else(|| Site::new(SiteKind::Function, format!("#{id}")))
    }
}

/// Each function's address, by id. An entry is four words: the place, the function, then kind, a flag and a version.
fn function_addresses<'data>(file: &impl Object<'data>, map_address: u64, map: &[u8]) -> Vec<u64> {
    let word = if file.is_64() { 8 } else { 4 };
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let relocated: HashMap<u64, i64> = relocations.map(|(place, relocation)| (place, relocation.addend())).collect();
    let address = |(index, entry): (usize, &[u8])| {
        let place = map_address.wrapping_add(((4 * index + 1) * word) as u64);
        let stored = entry[word..2 * word].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        match (entry[2 * word + 2], stored) {
            (2.., _) => place.wrapping_add(stored) & u64::MAX >> (64 - 8 * word),
            (_, 0) => relocated.get(&place).map_or(0, |&addend| addend as u64),
            _ => stored,
        }
    };
    let mut addresses: Vec<_> = map.chunks_exact(4 * word).enumerate().map(address).collect();
    addresses.dedup();
    addresses
}

/// `name` without the characters that `llvm-xray` would put unescaped into JSON, CSV and flame graphs.
pub(super) fn symbol(name: &str) -> String {
    let safe = |character: char| match character {
        '"' => '\'',
        '\\' => '/',
        ';' => ',',
        _ if character.is_control() => ' ',
        _ => character,
    };
    if name.is_empty() { "<unnamed>".into() } else { name.chars().map(safe).collect() }
}

/// The names file for `functions`, whose ids count from 1.
pub(super) fn build(functions: &[&Site]) -> io::Result<Vec<u8>> {
    let address = |index: usize| TEXT_ADDRESS + FUNCTION_SIZE * index as u64;
    let symbols: Vec<_> = functions.iter().map(|site| symbol(&site.name)).collect();
    // An entry (kind 0) that is always instrumented (1), with absolute addresses (version 0).
    let entry = |index| [address(index), address(index), 1 << 8, 0].map(u64::to_le_bytes);
    let map: Vec<u8> = (0..functions.len()).flat_map(entry).flatten().collect();
    let sites = describe(functions);

    let mut bytes = Vec::new();
    let mut out = Writer::new(Endianness::Little, true, &mut bytes);
    out.reserve_file_header();
    out.reserve_null_section_index();
    let [(text_name, text), (map_name, _), (sites_name, _)] = [".text", MAP_SECTION, SITES_SECTION]
        .map(|name| (out.add_section_name(name.as_bytes()), out.reserve_section_index()));
    out.reserve_symtab_section_index();
    out.reserve_strtab_section_index();
    out.reserve_shstrtab_section_index();
    out.reserve_null_symbol_index();
    let mut strings = Vec::new();
    for name in &symbols {
        strings.push(out.add_string(name.as_bytes()));
        out.reserve_symbol_index(Some(text));
    }
    let (map_at, sites_at) = (out.reserve(map.len(), 1), out.reserve(sites.len(), 1));
    out.reserve_symtab();
    out.reserve_strtab();
    out.reserve_shstrtab();
    out.reserve_section_headers();

    // `llvm-xray` refuses some machines, and nothing here depends on one.
    let (e_type, e_machine) = (elf::ET_EXEC, elf::EM_X86_64);
    let header = FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine, e_entry: 0, e_flags: 0 };
    out.write_file_header(&header).map_err(io::Error::other)?;
    out.write(&map);
    out.write(sites.as_bytes());
    out.write_null_symbol();
    for (index, name) in strings.into_iter().enumerate() {
        out.write_symbol(&Sym {
            name: Some(name),
            section: Some(text),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: address(index),
            st_size: FUNCTION_SIZE,
        });
    }
    out.write_strtab();
    out.write_shstrtab();
    let section = |name, offset: usize, size: usize| SectionHeader {
        name: Some(name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: offset as u64,
        sh_size: size as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    out.write_null_section_header();
    out.write_section_header(&SectionHeader {
        sh_type: elf::SHT_NOBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
        sh_addr: TEXT_ADDRESS,
        ..section(text_name, map_at, FUNCTION_SIZE as usize * functions.len())
    });
    out.write_section_header(&section(map_name, map_at, map.len()));
    out.write_section_header(&section(sites_name, sites_at, sites.len()));
    out.write_symtab_section_header(1);
    out.write_strtab_section_header();
    out.write_shstrtab_section_header();
    Ok(bytes)
}

/// A line for each function.
fn describe(functions: &[&Site]) -> String {
    let (mut lines, mut line) = (String::new(), TextEventBuf::default());
    for site in functions {
        line.start(text_event::FUNCTION, &site.name);
        for field in &site.fields {
            line.pair(&field.name, "");
        }
        lines.extend([line.as_str(), "\n"]);
    }
    lines
}
