//! The operating system and the processor: all use of libc, and the clock.

mod bell;
pub(crate) mod clock;
#[cfg(target_os = "linux")]
mod disposition;
mod errno;
mod leaked;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod loaded;
pub(crate) mod mask;
pub(crate) mod memory;
pub(crate) mod process;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod raw_path;
pub(crate) mod relay;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod signals;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod spare_stack;
pub(crate) mod thread;

pub(crate) use bell::Bell;
pub(crate) use errno::keeping_errno;
pub(crate) use leaked::Leaked;
