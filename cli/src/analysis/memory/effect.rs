//! What each kind of record means to the analyses of memory.

use aftertrace_core::trace::{Access, Kind, Origin, Region};

#[derive(Clone, Copy)]
pub enum MemoryEffect {
    Access { access: Access, writes: bool },
    Annotate(Region),
    Release { address: u64, origin: Origin },
    Lost,
    None,
}

impl MemoryEffect {
    #[inline(always)]
    pub fn of(kind: Kind) -> MemoryEffect {
        match kind {
            Kind::Read(access) => MemoryEffect::Access { access, writes: false },
            Kind::Write(access) => MemoryEffect::Access { access, writes: true },
            Kind::Annotate(region) => MemoryEffect::Annotate(region),
            Kind::Release { address, origin } => MemoryEffect::Release { address, origin },
            Kind::Lost { .. } => MemoryEffect::Lost,
            Kind::Enter { .. }
            | Kind::Exit { .. }
            | Kind::Begin { .. }
            | Kind::Resume { .. }
            | Kind::Suspend { .. }
            | Kind::End { .. }
            | Kind::Update { .. }
            | Kind::Follows { .. }
            | Kind::Wake { .. }
            | Kind::Event { .. }
            | Kind::Cpu { .. } => MemoryEffect::None,
            Kind::Reserved(never) => never.unreachable(),
        }
    }
}

/// The addresses of the first and the last byte of an access, unless it is empty.
#[inline(always)]
pub fn bytes_of(access: Access) -> Option<(u64, u64)> {
    Some((access.address, access.address.saturating_add(u64::from(access.size).checked_sub(1)?)))
}
