//! The operating system and the processor: what only a recording program asks of them.

pub(crate) mod alternate_stack;
mod atomic_ref;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod delivery;
pub(crate) mod descriptors;
mod futex;
pub(crate) mod limits;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod loaded;
pub(crate) mod mask;
mod notify;
pub(crate) mod process;
pub(crate) mod processor;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod raw_path;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod signals;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod spare_stack;
pub(crate) mod spawn;
pub(crate) mod stderr;
pub(crate) mod thread;

pub(crate) use atomic_ref::AtomicRef;
pub(crate) use notify::Notify;
