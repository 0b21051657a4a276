//! The executable and the shared libraries that the process has loaded.

use std::ffi::{CStr, c_int, c_void};

use aftertrace_core::trace::Module;

/// Every module that has a file.
pub(crate) fn modules() -> Vec<Module> {
    let mut modules = Vec::new();
    // SAFETY: the pointer is to the vector that `add` takes it for, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast::<c_void>()) };
    modules
}

unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _size: usize, modules: *mut c_void) -> c_int {
    // SAFETY: the loader's description is valid during the call, and the other pointer is from `modules`.
    let (info, modules) = unsafe { (&*info, &mut *modules.cast::<Vec<Module>>()) };
    if info.dlpi_phdr.is_null() {
        return 0;
    }
    // SAFETY: the description says where the module's headers are, and how many.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    // SAFETY: a name ends with a 0.
    let name = (!info.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(info.dlpi_name) }.to_string_lossy());
    // The executable has no name here.
    let path =
        name.filter(|name| !name.is_empty()).map_or_else(std::env::current_exe, |name| std::fs::canonicalize(&*name));
    let bias = info.dlpi_addr;
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let start = |header: &libc::Elf64_Phdr| bias.wrapping_add(header.p_vaddr);
    let loaded = || of_kind(libc::PT_LOAD).map(|header| start(header)..start(header).saturating_add(header.p_memsz));
    let mut notes = of_kind(libc::PT_NOTE)
        .filter(|note| loaded().any(|range| range.contains(&start(note)) && note.p_memsz <= range.end - start(note)));
    let build_id = notes.find_map(|note| {
        let first = std::ptr::with_exposed_provenance(start(note) as usize);
        // SAFETY: the notes lie within a loaded segment, which nothing writes.
        build_id(unsafe { std::slice::from_raw_parts(first, note.p_memsz as usize) }, note.p_align.max(4) as usize)
    });
    if let (Ok(path), Some(addresses)) = (path, loaded().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))) {
        let (path, build_id) = (path.to_string_lossy().into_owned(), build_id.unwrap_or_default().to_vec());
        modules.push(Module::new(path, build_id, bias, addresses));
    }
    0
}

/// A note is the sizes of its name and content, its kind, and then those two, each padded to `align`.
fn build_id(mut notes: &[u8], align: usize) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let number = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let name_end = 12 + number(0)?;
        let content_start = name_end.checked_next_multiple_of(align)?;
        let content = content_start..content_start.checked_add(number(4)?)?;
        if number(8)? == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(content);
        }
        notes = notes.get(content.end.checked_next_multiple_of(align)?..)?;
    }
}
