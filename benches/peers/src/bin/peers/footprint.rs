//! The code and the compile time that one attribute adds, from a generated program with and without it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionFlags, SectionKind};
use peers::usage::children_cpu_ns;

use crate::figures::number;
use crate::places::{CRATE, Places};

const FUNCTIONS: u32 = 300;
const REPEATS: u32 = 2;
const ATTRIBUTES: [&str; 3] = ["#[aftertrace::traced]", "#[aftertrace::traced(args)]", "#[tracing::instrument]"];

/// Of a whole program.
struct Cost {
    code_bytes: f64,
    data_bytes: f64,
    debug_ms: f64,
    release_ms: f64,
}

/// Gives a Markdown table.
pub fn measure(places: &Places) -> Result<String> {
    let folder = places.fresh("footprint")?;
    let libraries = [("aftertrace", places.library("aftertrace")?), ("tracing", places.library("tracing")?)];
    let cost = |attribute| -> Result<Cost> {
        std::fs::write(folder.join("generated.rs"), program(attribute))?;
        let compile = |level: u32| -> Result<f64> {
            let mut rustc = Command::new("rustc");
            rustc.args(["--edition=2024", &format!("-Copt-level={level}"), "-L"]).arg(places.programs.join("deps"));
            rustc.args(libraries.iter().map(|(name, path)| format!("--extern={name}={}", path.display())));
            // In the crate's folder, `rustc` is the compiler that built the libraries.
            rustc.arg(folder.join("generated.rs")).arg("--out-dir").arg(&folder).current_dir(CRATE);
            (0..REPEATS).try_fold(f64::MAX, |least, _| {
                let before = children_cpu_ns();
                ensure!(rustc.status().context("cannot run rustc")?.success(), "the generated program is wrong");
                Ok(least.min((children_cpu_ns() - before) / 1e6))
            })
        };
        let (debug_ms, release_ms) = (compile(0)?, compile(3)?);
        let (code_bytes, data_bytes) = loaded_bytes(&folder.join("generated"))?;
        Ok(Cost { code_bytes, data_bytes, debug_ms, release_ms })
    };
    let bare = cost("")?;
    let mut text = "| Each function gains | Code bytes | Data bytes | Debug build ms | Release build ms |\n".to_owned();
    text += "|---|--:|--:|--:|--:|\n";
    for attribute in ATTRIBUTES {
        let with = cost(attribute)?;
        let gain = |figure: fn(&Cost) -> f64| number((figure(&with) - figure(&bare)) / f64::from(FUNCTIONS));
        let sizes = [gain(|cost| cost.code_bytes), gain(|cost| cost.data_bytes)].join(" | ");
        let times = [gain(|cost| cost.debug_ms), gain(|cost| cost.release_ms)].join(" | ");
        text += &format!("| `{}` | {sizes} | {times} |\n", attribute.replace("aftertrace::", ""));
    }
    std::fs::remove_dir_all(folder)?;
    Ok(text)
}

/// Each program has one use of every attribute besides, so that what all uses share is not counted.
fn program(attribute: &str) -> String {
    let (mut functions, mut calls) = (String::new(), String::new());
    for (index, attribute) in (0..FUNCTIONS).map(|_| attribute).chain(ATTRIBUTES).enumerate() {
        functions += &format!(
            "{attribute}\n#[inline(never)]\nfn function_{index}(id: u64, size: u64, key: &str) -> u64 {{\n    \
             key.bytes().nth(size as usize).map_or(id, |byte| id * {index} + u64::from(byte))\n}}\n"
        );
        calls += &format!("    id = function_{index}(id, size, key);\n");
    }
    format!(
        "{functions}fn main() {{\n    aftertrace::init();\n    \
         tracing::subscriber::set_global_default(aftertrace::subscriber()).unwrap();\n    \
         let (mut id, size, key) = std::hint::black_box((1, 2, \"key\"));\n{calls}    println!(\"{{id}}\");\n}}\n"
    )
}

/// The bytes of code, and of everything else that is loaded: statics, relocations and unwinding tables.
fn loaded_bytes(program: &Path) -> Result<(f64, f64)> {
    let (bytes, mut code, mut data) = (std::fs::read(program)?, 0, 0);
    for section in object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes)?.sections() {
        let SectionFlags::Elf { sh_flags } = section.flags() else { continue };
        // The linker's padding to the end of a page is no function's doing.
        if sh_flags & u64::from(object::elf::SHF_ALLOC) != 0 && section.name()? != ".relro_padding" {
            *(if section.kind() == SectionKind::Text { &mut code } else { &mut data }) += section.size();
        }
    }
    Ok((code as f64, data as f64))
}
