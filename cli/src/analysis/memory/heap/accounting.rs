//! Adding up blocks, in all and by the path that allocated them.

use std::collections::HashMap;

use aftertrace_core::trace::Nanos;

use super::paths::Path;

/// Bytes are wide enough that no trace can overflow them.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub allocations: u64,
    pub reallocations: u64,
    pub allocated: u128,
    /// The most that was live at once.
    pub peak: u128,
    /// What was live when the whole heap had its peak.
    pub at_peak: u128,
    pub live: u128,
    pub live_blocks: u64,
    /// What was never seen to be freed, but may have been among lost records. It is not in `live`.
    pub unknown: u128,
    pub unknown_blocks: u64,
    /// The serial number of the whole heap's peak that `at_peak` is for.
    peak_serial: u64,
}

impl Figures {
    /// Brings `at_peak` up to date. It comes before each change, which spares a new peak a visit to every path.
    fn settle(&mut self, peak_serial: u64) -> &mut Figures {
        if std::mem::replace(&mut self.peak_serial, peak_serial) != peak_serial {
            self.at_peak = self.live;
        }
        self
    }
}

/// A block as it is handed out.
#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    pub path: Path,
    /// The place of its record in the trace.
    pub serial: u64,
    pub is_reallocation: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub total: Figures,
    pub peak_time: Nanos,
    pub frees: u64,
    /// Frees of blocks whose allocation the trace does not have.
    pub unmatched_frees: u64,
    by_path: Vec<(Path, Figures)>,
    blocks: HashMap<u64, Block>,
    peak_serial: u64,
}

impl Ledger {
    pub fn allocate(&mut self, time: Nanos, address: u64, block: Block) {
        // An address that is handed out again was freed, whether or not the trace says so.
        if let Some(old) = self.blocks.insert(address, block) {
            self.take_off(old);
        }
        let (size, old_peak) = (u128::from(block.size), self.total.peak);
        for figures in self.accounts(block.path) {
            *(if block.is_reallocation { &mut figures.reallocations } else { &mut figures.allocations }) += 1;
            (figures.allocated, figures.live) = (figures.allocated + size, figures.live + size);
            (figures.live_blocks, figures.peak) = (figures.live_blocks + 1, figures.peak.max(figures.live));
        }
        if self.total.peak > old_peak {
            (self.peak_time, self.peak_serial) = (time, self.peak_serial + 1);
        }
    }

    pub fn free(&mut self, address: u64) {
        self.frees += 1;
        match self.blocks.remove(&address) {
            Some(block) => self.take_off(block),
            None => self.unmatched_frees += 1,
        }
    }

    fn take_off(&mut self, block: Block) {
        for figures in self.accounts(block.path) {
            (figures.live, figures.live_blocks) = (figures.live - u128::from(block.size), figures.live_blocks - 1);
        }
    }

    fn accounts(&mut self, path: Path) -> [&mut Figures; 2] {
        if path.index() >= self.by_path.len() {
            self.by_path.resize(path.index() + 1, Default::default());
        }
        let (name, figures) = &mut self.by_path[path.index()];
        *name = path;
        [self.total.settle(self.peak_serial), figures.settle(self.peak_serial)]
    }

    /// Gives each path that allocated. Blocks from before the record `sound_from` are not known to be live.
    pub fn close(&mut self, sound_from: u64) -> Vec<(Path, Figures)> {
        for block in std::mem::take(&mut self.blocks).into_values().filter(|block| block.serial < sound_from) {
            self.take_off(block);
            for figures in self.accounts(block.path) {
                figures.unknown += u128::from(block.size);
                figures.unknown_blocks += 1;
            }
        }
        let used = self.by_path.iter_mut().filter(|(_, figures)| figures.allocations + figures.reallocations > 0);
        used.map(|(path, figures)| (*path, *figures.settle(self.peak_serial))).collect()
    }
}
