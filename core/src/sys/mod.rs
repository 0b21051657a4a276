//! The system calls that both a recording program and a reader of its files need.

mod boot;
pub mod clock;
#[cfg(target_os = "linux")]
pub mod disposition;
mod errno;
pub mod filesystem;
#[cfg(target_os = "linux")]
pub mod holes;
pub mod memory;
mod stopwatch;
pub mod user;

pub use boot::boot_id;
pub use errno::keeping_errno;
pub use stopwatch::Stopwatch;
