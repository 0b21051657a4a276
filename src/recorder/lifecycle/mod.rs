//! Starting a recording, and every way of ending it. `state` has the state machine that the other files drive.

mod calibration;
pub(super) mod control;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "crash_unhandled.rs"
)]
mod crash;
mod ending;
mod ending_owner;
mod exit;
mod fork;
pub(super) mod global;
mod maintenance_thread;
mod never_started;
mod out_of_memory;
mod panic_hook;
mod parkable;
mod parking;
mod remote_filter;
mod start;
mod state;
mod test_harness;
mod truncation;

pub(super) use exit::shut_down;
pub(crate) use never_started::expect_init;
pub(super) use start::start;
