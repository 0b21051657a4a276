//! Adding up blocks, in all and by the path that allocated them.

use std::collections::HashMap;

use aftertrace_core::trace::Nanos;
use serde::Serialize;

use crate::analysis::memory::call_paths::PathId;

/// Byte counts are 128 bits wide, so that no trace can overflow them.
#[derive(Clone, Copy, Default, Serialize)]
pub struct HeapFigures {
    pub allocations: u64,
    pub reallocations: u64,
    pub allocated_bytes: u128,
    /// The most bytes that were live at once.
    pub peak_bytes: u128,
    /// The bytes that were live when the whole heap had its peak.
    #[serde(skip)]
    pub at_peak_bytes: u128,
    pub live_bytes: u128,
    pub live_blocks: u64,
    /// Bytes that were never seen to be freed, but whose frees may be among lost records. They are not in `live_bytes`.
    pub unknown_bytes: u128,
    pub unknown_blocks: u64,
    /// The serial number of the whole heap's peak that `at_peak_bytes` is for.
    #[serde(skip)]
    peak_serial: u64,
}

impl HeapFigures {
    /// The allocations and reallocations together.
    pub fn count(&self) -> u64 {
        self.allocations + self.reallocations
    }

    /// Brings `at_peak_bytes` up to date. Doing that before each change means that a new peak need not visit every
    /// path.
    fn settle(&mut self, peak_serial: u64) -> &mut HeapFigures {
        if std::mem::replace(&mut self.peak_serial, peak_serial) != peak_serial {
            self.at_peak_bytes = self.live_bytes;
        }
        self
    }
}

/// A block of memory, as it was allocated.
#[derive(Clone, Copy)]
pub struct HeapBlock {
    pub size: u64,
    pub path: PathId,
    /// The number of its record in the trace.
    pub serial: u64,
    pub is_reallocation: bool,
}

#[derive(Default)]
pub struct HeapAccounting {
    pub total: HeapFigures,
    pub peak_time: Nanos,
    pub frees: u64,
    /// Frees of blocks whose allocation the trace does not have.
    pub unmatched_frees: u64,
    by_path: Vec<HeapFigures>,
    blocks: HashMap<u64, HeapBlock>,
    peak_serial: u64,
}

impl HeapAccounting {
    pub fn allocate(&mut self, time: Nanos, address: u64, block: HeapBlock) {
        // An address that is handed out again was freed, whether or not the trace says so.
        if let Some(old) = self.blocks.insert(address, block) {
            self.subtract(old);
        }
        let (size, old_peak) = (u128::from(block.size), self.total.peak_bytes);
        for figures in self.figures_of(block.path) {
            *(if block.is_reallocation { &mut figures.reallocations } else { &mut figures.allocations }) += 1;
            (figures.allocated_bytes, figures.live_bytes) = (figures.allocated_bytes + size, figures.live_bytes + size);
            (figures.live_blocks, figures.peak_bytes) =
                (figures.live_blocks + 1, figures.peak_bytes.max(figures.live_bytes));
        }
        if self.total.peak_bytes > old_peak {
            (self.peak_time, self.peak_serial) = (time, self.peak_serial + 1);
        }
    }

    pub fn free(&mut self, address: u64) {
        self.frees += 1;
        match self.blocks.remove(&address) {
            Some(block) => self.subtract(block),
            None => self.unmatched_frees += 1,
        }
    }

    fn subtract(&mut self, block: HeapBlock) {
        for figures in self.figures_of(block.path) {
            (figures.live_bytes, figures.live_blocks) =
                (figures.live_bytes - u128::from(block.size), figures.live_blocks - 1);
        }
    }

    fn figures_of(&mut self, path: PathId) -> [&mut HeapFigures; 2] {
        if path.0 >= self.by_path.len() {
            self.by_path.resize(path.0 + 1, Default::default());
        }
        [self.total.settle(self.peak_serial), self.by_path[path.0].settle(self.peak_serial)]
    }

    /// Returns each path that allocated. Blocks from before record `reliable_from` count as unknown instead of live.
    pub fn close(&mut self, reliable_from: u64) -> Vec<(PathId, HeapFigures)> {
        for block in std::mem::take(&mut self.blocks).into_values().filter(|block| block.serial < reliable_from) {
            self.subtract(block);
            for figures in self.figures_of(block.path) {
                figures.unknown_bytes += u128::from(block.size);
                figures.unknown_blocks += 1;
            }
        }
        let used = self.by_path.iter_mut().enumerate().filter(|(_, figures)| figures.count() > 0);
        used.map(|(path, figures)| (PathId(path), *figures.settle(self.peak_serial))).collect()
    }
}
