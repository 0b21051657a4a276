//! The resource limits that the recorder shares with the program.

/// A limit that the recorder's own use counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    AddressSpace,
    Data,
    Processes,
}

/// The limit in force, if there is one.
#[cfg(target_os = "linux")]
pub(crate) fn limit(resource: Resource) -> Option<u64> {
    let resource = match resource {
        Resource::AddressSpace => libc::RLIMIT_AS,
        Resource::Data => libc::RLIMIT_DATA,
        Resource::Processes => libc::RLIMIT_NPROC,
    };
    soft_limit(resource as _)
}

/// The limit on the number of open descriptors, if there is one.
#[cfg(target_os = "linux")]
pub(crate) fn descriptor_limit() -> Option<u64> {
    soft_limit(libc::RLIMIT_NOFILE as _)
}

/// The C libraries differ in the type of `resource`.
#[cfg(target_os = "linux")]
fn soft_limit(resource: u8) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to an `rlimit64` of ours.
    unsafe { libc::getrlimit64(resource.into(), &raw mut limit) };
    Some(limit.rlim_cur).filter(|&limit| limit != u64::MAX)
}

/// No limit is known here.
#[cfg(not(target_os = "linux"))]
pub(crate) fn limit(_resource: Resource) -> Option<u64> {
    None
}

/// How many bytes of address space, or of data, the process has mapped, if that can be read. It does not allocate.
#[cfg(target_os = "linux")]
pub(crate) fn bytes_used(resource: Resource) -> Option<u64> {
    let mut text = [0; 256];
    let length = std::io::Read::read(&mut std::fs::File::open("/proc/self/statm").ok()?, &mut text).ok()?;
    let pages = str::from_utf8(&text[..length]).ok()?.split(' ').nth(if resource == Resource::Data { 5 } else { 0 })?;
    Some(pages.parse::<u64>().ok()? * super::usage::page_bytes())
}

/// The use is not known here.
#[cfg(not(target_os = "linux"))]
pub(crate) fn bytes_used(_resource: Resource) -> Option<u64> {
    None
}
