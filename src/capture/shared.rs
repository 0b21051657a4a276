//! What all threads of one recording share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use aftertrace_core::ring::{EntryTable, Live, OpenTable, SiteTable};
use aftertrace_core::sys::clock::TickRate;
use aftertrace_core::sys::{keeping_errno, memory};
use aftertrace_core::trace::SiteKind;
use aftertrace_core::wire::site::{Entry, FieldEntry};
use aftertrace_core::wire::status::at;
use aftertrace_core::wire::{ThreadNumber, Ticks};

use super::chunk_allocator::ChunkAllocator;
use super::history_intake::HistoryIntake;
use super::meta::{FieldMeta, Meta, Name};
use super::secret_sites::Redaction;
use super::site_rules::{RuleSettings, SiteRules};
use super::slow_calls::SlowCallMailbox;
use crate::sys::AtomicRef;

/// Sites whose ids differ by a multiple of this share their allowance of new entries in the long history.
const SITE_COUNTERS: usize = 4096;

static SHARED: AtomicRef<Shared> = AtomicRef::none();

/// The recording, if one has started.
#[inline(always)]
pub(crate) fn get() -> Option<&'static Shared> {
    SHARED.get()
}

/// Makes threads record into `shared`, once a filter is installed.
pub(crate) fn set(shared: Option<&'static Shared>) {
    SHARED.set(shared);
}

/// One recording.
pub(crate) struct Shared {
    pub(crate) live: Live<'static>,
    pub(crate) allocator: ChunkAllocator,
    pub(crate) slow_calls: SlowCallMailbox,
    /// Whether any site has a `stuck` limit.
    pub(crate) has_stuck_limits: AtomicBool,
    /// Whether any site has a `slow` limit.
    pub(crate) has_slow_limits: AtomicBool,
    pub(super) open: OpenTable<'static>,
    pub(crate) history: EntryTable<'static>,
    pub(crate) history_intake: HistoryIntake,
    pub(super) rules: SiteRules,
    pub(super) redaction: Redaction,
    /// The site of the frame that stands for the middle of a deep stack.
    pub(super) frames_not_kept: u32,
    pub(super) sites: SiteTable<'static>,
    /// The first id, which also stands for every site that found the table full.
    first_site: u32,
    threads: AtomicU64,
    /// The [`TickRate`].
    rate: AtomicU64,
}

impl Shared {
    /// A recording into `live`, whose header and thread table have memory behind them. Its sites count from
    /// `first_site`, so that ids from before a fork mean nothing in it.
    pub(crate) fn new(live: Live<'static>, first_site: u32, rules: RuleSettings) -> Shared {
        let (history, sites) = (live.history_table(), live.site_table(first_site));
        let mut shared = Shared {
            live,
            allocator: ChunkAllocator::new(live.pool()),
            slow_calls: SlowCallMailbox::default(),
            has_stuck_limits: AtomicBool::new(false),
            has_slow_limits: AtomicBool::new(false),
            open: live.open_table(),
            history_intake: HistoryIntake::new(history.capacity(), SITE_COUNTERS),
            history,
            redaction: Redaction::start(rules.redact.clone(), first_site, sites.capacity()),
            rules: SiteRules::new(rules),
            frames_not_kept: 0,
            sites,
            first_site,
            threads: AtomicU64::new(0),
            rate: AtomicU64::new(0),
        };
        shared.register(&Meta { name: Name::Literal("<site table full>"), ..Meta::BLANK }.entry());
        let fields = &[FieldMeta::named("count")];
        let not_kept =
            Meta { kind: SiteKind::FramesNotKept, name: Name::Literal("<frames not kept>"), fields, ..Meta::BLANK };
        shared.frames_not_kept = shared.register(&not_kept.entry());
        shared
    }

    /// Adds a site that the settings' rules may apply to, and gives its id.
    pub(crate) fn register_site(&self, meta: &Meta<'_>) -> u32 {
        let id = self.rules.register(meta, |meta| self.register(&meta.entry()));
        self.redaction.note_site(id, meta);
        id
    }

    /// The bits that a site's id carries on its way to the ring.
    pub(super) fn flags(&self, meta: &Meta<'_>) -> u32 {
        self.rules.flags(meta) | self.redaction.flag(meta)
    }

    /// Somewhat fewer ticks than the shortest call or span that a rule applies to, since the rate is an estimate.
    pub(super) fn notable_ticks(&self) -> Option<u64> {
        self.rules.shortest_ns().map(|ns| self.tick_rate().ticks(ns - ns / 16))
    }

    /// Whether the long history keeps what has taken this long.
    pub(crate) fn keeps(&self, nanoseconds: u64) -> bool {
        self.rules.keeps(nanoseconds)
    }

    /// Adds a site to the table, and gives its id.
    pub(crate) fn register<'a>(
        &self,
        entry: &Entry<&'a str, impl Iterator<Item = FieldEntry<&'a str>> + Clone>,
    ) -> u32 {
        if entry.slow_ns != 0 {
            self.has_slow_limits.store(true, Relaxed);
        }
        if entry.stuck_ns != 0 {
            self.has_stuck_limits.store(true, Relaxed);
        }
        keeping_errno(|| self.sites.add(entry.encode().count(), entry.encode(), memory::commit_pages))
            .unwrap_or(self.first_site)
    }

    /// Whether an id is of this recording, rather than 0 or of the process that this one was forked from.
    #[inline(always)]
    pub(crate) fn owns_site(&self, id: u32) -> bool {
        id >= self.first_site
    }

    pub(super) fn first_site(&self) -> u32 {
        self.first_site
    }

    /// An id above all of this recording's.
    pub(crate) fn next_site(&self) -> u32 {
        self.sites.next_id()
    }

    pub(crate) fn count_filtered_site(&self) {
        self.live.status()[at::FILTERED_SITES].fetch_add(1, Relaxed);
    }

    pub(super) fn count_untracked(&self) {
        self.live.status()[at::UNTRACKED].fetch_add(1, Relaxed);
    }

    pub(super) fn next_thread(&self) -> ThreadNumber {
        ThreadNumber(self.threads.fetch_add(1, Relaxed) + 1)
    }

    #[inline]
    pub(crate) fn tick_rate(&self) -> TickRate {
        TickRate(self.rate.load(Relaxed))
    }

    pub(crate) fn set_tick_rate(&self, rate: TickRate) {
        self.rate.store(rate.0, Relaxed);
    }

    /// About how many nanoseconds lie between two readings of the clock.
    #[inline]
    pub(crate) fn nanoseconds(&self, from: Ticks, to: Ticks) -> u64 {
        self.tick_rate().nanoseconds(to.0.saturating_sub(from.0))
    }
}
