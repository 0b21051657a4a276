//! Telling the program's own frames from those of the runtime that every program has.

use serde::Serialize;

use super::NativeFrame;
use crate::symbols::Function;

const SYSTEM_LIBRARIES: [&str; 8] =
    ["libc.so", "libc-", "libc.musl", "libpthread", "ld-", "libgcc_s.so", "libstd-", "[vdso]"];
const STANDARD_CRATES: [&str; 9] =
    ["std", "core", "alloc", "test", "panic_abort", "panic_unwind", "__rustc", "aftertrace", "aftertrace_core"];
/// Each also stands for the crates whose names continue it, as `rayon_core` does.
const FRAMEWORK_CRATES: [&str; 11] = [
    "tokio",
    "tracing",
    "mio",
    "futures",
    "rayon",
    "crossbeam",
    "parking_lot",
    "lock_api",
    "async_executor",
    "async_io",
    "async_task",
];
const STANDARD_SYMBOLS: [&str; 6] =
    ["__rust_", "rust_begin_unwind", "rust_panic", "_start", "__libc_start", "__restore_rt"];

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    /// The C library and the loader.
    System,
    /// Rust's standard library, and the recorder.
    Standard,
    /// An executor, a thread pool, a crate of locks, or `tracing`.
    Framework,
    Program,
}

/// The recorder's code that is inlined around the program's. With line tables only, such a function has no path in its
/// name, and outside the registry its folder may have any name.
const RECORDER_FILES: [&str; 7] = [
    "src/expansion/future.rs",
    "src/waker.rs",
    "src/sync/condvar.rs",
    "src/sync/contention.rs",
    "src/sync/mutex.rs",
    "src/sync/parking_lot/",
    "src/sync/rwlock.rs",
];

impl Owner {
    pub(super) fn of(function: &Function, module: &str) -> Owner {
        let (name, file) = (function.name.as_deref().unwrap_or(""), function.file.as_deref().unwrap_or(""));
        if SYSTEM_LIBRARIES.iter().any(|library| module.starts_with(library)) {
            Owner::System
        } else if file.starts_with("/rustc/") || STANDARD_SYMBOLS.iter().any(|symbol| name.starts_with(symbol)) {
            Owner::Standard
        } else {
            // A method is the program's if either its type or its trait is.
            let by_name = path_of(name).split(" as ").filter_map(crate_of_path).map(Owner::of_crate).max();
            let is_recorders = || RECORDER_FILES.iter().any(|own| file.contains(own)).then_some(Owner::Standard);
            let by_file = || crate_of_file(file).map(|name| Owner::of_crate(&name)).or_else(is_recorders);
            by_name.or_else(by_file).unwrap_or(Owner::Program)
        }
    }

    fn of_crate(name: &str) -> Owner {
        let continues =
            |known: &&str| name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
        match name {
            _ if STANDARD_CRATES.contains(&name) => Owner::Standard,
            _ if FRAMEWORK_CRATES.iter().any(continues) => Owner::Framework,
            _ => Owner::Program,
        }
    }
}

/// A name without the generic arguments of a plain function, which may be the program's types.
fn path_of(name: &str) -> &str {
    if name.starts_with('<') { name.split(">::").next() } else { name.split('<').next() }.unwrap_or(name)
}

fn crate_of_path(path: &str) -> Option<&str> {
    let path = path.trim_start_matches(['<', '&']).trim_start_matches("mut ").trim_start_matches("dyn ");
    Some(path.split('<').next()?.split_once("::")?.0)
}

/// A function's name without generic arguments, which may name any type; and then the module that its file is, since an
/// inlined function may have no path in its name.
pub fn paths_of(function: &Function) -> [String; 2] {
    let (mut name, mut depth, mut previous) = (String::new(), 0, ' ');
    for next in function.name.iter().flat_map(|name| name.chars()) {
        match next {
            '<' if depth > 0 || !name.is_empty() => depth += 1,
            '>' if depth > 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => name.push(next),
            _ => {}
        }
        previous = next;
    }
    let file = function.file.as_deref().unwrap_or("");
    let module = file.rsplit("/src/").next().unwrap_or(file).trim_end_matches(".rs").replace('/', "::");
    [name, format!("{}::{module}::", crate_of_file(file).unwrap_or_default())]
}

/// The crate of a file in Cargo's registry, whose folder is the crate's name and version.
fn crate_of_file(file: &str) -> Option<String> {
    let folder = file.split_once("/registry/src/")?.1.split('/').nth(1)?;
    Some(folder.rsplit_once('-')?.0.replace('-', "_"))
}

/// The `main` that the C library calls is written by the compiler, if it calls Rust's standard library.
pub(super) fn mark_entry_point(frames: &mut [NativeFrame]) {
    let is_start = |frame: &NativeFrame| frame.function.name.as_ref().is_some_and(|name| name.contains("lang_start"));
    let Some(start) = frames.iter().rposition(is_start) else { return };
    frames[start..].iter_mut().for_each(|frame| frame.owner = frame.owner.min(Owner::Standard));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_the_programs_unless_all_of_its_name_is_the_runtimes() {
        let cases = [
            ("std::thread::sleep", "", Owner::Standard),
            ("core::ptr::drop_in_place<shop::Cart>", "", Owner::Standard),
            ("<alloc::boxed::Box<F,A> as core::ops::function::FnOnce<Args>>::call_once", "", Owner::Standard),
            ("<alloc::vec::Vec<T> as shop::Total>::total", "", Owner::Program),
            ("<shop::Cart as core::ops::drop::Drop>::drop", "", Owner::Program),
            ("rayon_core::registry::main_loop", "", Owner::Framework),
            ("park", "/home/a/.cargo/registry/src/index-1949/tokio-1.48.0/src/runtime/park.rs", Owner::Framework),
            ("call_once<fn()>", "/rustc/5980761/library/core/src/ops/function.rs", Owner::Standard),
            ("tokiox::run", "", Owner::Program),
            ("aftertrace_demo::main", "", Owner::Program),
            ("inflate", "", Owner::Program),
        ];
        for (name, file, owner) in cases {
            let function = Function { name: Some(name.into()), file: Some(file.into()), ..Function::default() };
            assert_eq!(Owner::of(&function, "shop"), owner, "{name}");
        }
    }

    #[test]
    fn a_type_among_the_generic_arguments_is_no_part_of_a_functions_paths() {
        let paths = |name: &str| {
            let file = Some("/c/registry/src/index/tokio-1.55.1/src/runtime/task/core.rs".into());
            paths_of(&Function { name: Some(name.into()), file, ..Function::default() })
        };
        let inlined = paths("with_mut<fn() -> u8, Arc<tokio::runtime::scheduler::Handle>>");
        assert_eq!(inlined, ["with_mut", "tokio::runtime::task::core::"]);
        assert_eq!(paths("<std::Mutex<shop::Condvar>>::lock_contended")[0], "<std::Mutex>::lock_contended");
    }
}
