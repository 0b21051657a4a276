//! Native stacks: of a thread that fails, and of threads that are blocked.
//!
//! The unwinder takes no lock, does not allocate, and reads all memory through the kernel. So it can run in a signal
//! handler, and a corrupt stack or a library that is being unloaded only ends the stack early.

mod blocked;
mod failing;
mod frames;
mod loaded;
mod memory;
mod module_table;
mod rules;
mod sightings;
mod system_call;
#[cfg(test)]
mod tests;
mod unwind;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use blocked::BlockedStacks;
pub(crate) use failing::Stacks;
