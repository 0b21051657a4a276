//! The words of observations: vitals, gauges, each thread's times, and native stacks.
//!
//! Each [`Topic`] has a table in the live file. An entry is a [`State`] and then a payload. In a frame, a [`lead`]
//! takes the place of the state.

/// What the entries of one table are, with their payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The [`Gap`] bits; how many stacks were skipped.
    Gaps,
    /// The key; the current value, or [`ABSENT`]; the name as text.
    Gauges,
    /// See [`oom_counter`].
    OomCounter,
    /// Ticks; a bit for each [`Metric`] that follows; their values.
    Vitals,
    /// Ticks; the gauge's key; its value.
    GaugeValues,
    /// Ticks; the tid; nanoseconds spent running; nanoseconds spent runnable, or [`ABSENT`].
    ThreadTimes,
    /// The key; the module's number; the CRC-32 of its program headers; its build id as bytes; its path as text.
    Modules,
    /// See [`stack`].
    Stacks,
    /// See [`sighting`].
    Sightings,
}

impl Topic {
    /// Each topic is at the place of its number. An entry refers only to entries of earlier topics.
    pub const ALL: [Topic; 9] = [
        Topic::Gaps,
        Topic::Gauges,
        Topic::OomCounter,
        Topic::Vitals,
        Topic::GaugeValues,
        Topic::ThreadTimes,
        Topic::Modules,
        Topic::Stacks,
        Topic::Sightings,
    ];

    /// The words of one entry, and how many entries get room among about `words` words for all topics.
    pub fn shape(self, words: usize) -> (usize, usize) {
        let fixed = |stride, count| (stride, if words == 0 { 0 } else { count });
        let share = |stride: usize, parts: usize| (stride, words / 64 * parts / stride);
        match self {
            Topic::Gaps => fixed(3, 1),
            Topic::Gauges => fixed(16, 62),
            Topic::OomCounter => fixed(72, 1),
            Topic::Vitals => share(3 + Metric::ALL.len(), 10),
            Topic::GaugeValues => share(4, 5),
            Topic::ThreadTimes => share(5, 14),
            Topic::Modules => fixed(64, (words / 1024).max(8)),
            Topic::Stacks => share(1 + stack::FRAMES + stack::MAX_FRAMES, 17),
            Topic::Sightings => share(1 + sighting::WORDS, 13),
        }
    }

    /// Whether single words of an entry change while its state stays the same.
    pub fn changes_in_place(self) -> bool {
        matches!(self, Topic::Gaps | Topic::Gauges | Topic::Sightings)
    }
}

/// The word that stands for a value which is not known.
pub const ABSENT: u64 = u64::MAX;
/// Where the key is in the payloads that have one. A key is never 0.
pub const KEY: usize = 0;
/// Where a gauge's current value is, as the bits of an `f64`.
pub const GAUGE_VALUE: usize = 1;
pub const GAUGE_NAME_WORDS: usize = 13;
pub const GAP_BITS: usize = 0;
pub const SKIPPED_STACKS: usize = 1;

/// The first word of an entry: the payload's length (16 bits), whether it is being written (1 bit), and a count of writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    const WRITING: u64 = 1 << 16;

    pub const fn words(self) -> usize {
        (self.0 % Self::WRITING) as usize
    }

    pub const fn is_writing(self) -> bool {
        self.0 & Self::WRITING != 0
    }

    pub const fn writing(self) -> State {
        State(self.0 | Self::WRITING)
    }

    /// The state after a write of `words` words.
    pub const fn written(self, words: usize) -> State {
        State((self.writing().0 - self.words() as u64).wrapping_add(Self::WRITING) | words as u64)
    }
}

/// The word before a payload in a frame.
pub const fn lead(topic: Topic, words: usize) -> u64 {
    (topic as u64) << 32 | words as u64
}

/// The topic of a [`lead`], if it is a known one, and the payload's length.
pub fn parse_lead(lead: u64) -> (Option<Topic>, usize) {
    (Topic::ALL.get((lead >> 32) as usize).copied(), lead as u32 as usize)
}

/// A key for `bytes`, which continues from `seed`: FNV-1a, with the lowest bit set.
pub const fn key(seed: u64, bytes: &[u8]) -> u64 {
    let (mut hash, mut index) = (seed ^ 0xcbf2_9ce4_8422_2325, 0);
    while index < bytes.len() {
        hash = (hash ^ bytes[index] as u64).wrapping_mul(0x100_0000_01b3);
        index += 1;
    }
    hash.rotate_left(1) | 1
}

/// One of the process's vitals. Times, faults and kills count up from some start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    ResidentBytes,
    HeapBytes,
    CgroupBytes,
    CgroupLimitBytes,
    MachineBytes,
    OomKills,
    CpuNs,
    /// Thousandths of a core.
    CpuQuota,
    ThrottledNs,
    CpuPressureNs,
    MemoryPressureNs,
    IoPressureNs,
    Descriptors,
    DescriptorLimit,
    Threads,
    MinorFaults,
    MajorFaults,
    /// The resident memory that belongs to no file, and so neither to the rings.
    AnonymousBytes,
    /// How many processors the process may run on.
    Cores,
}

impl Metric {
    /// Each metric is at the place of its bit.
    pub const ALL: [Metric; 19] = {
        use Metric::*;
        [
            ResidentBytes,
            HeapBytes,
            CgroupBytes,
            CgroupLimitBytes,
            MachineBytes,
            OomKills,
            CpuNs,
            CpuQuota,
            ThrottledNs,
            CpuPressureNs,
            MemoryPressureNs,
            IoPressureNs,
            Descriptors,
            DescriptorLimit,
            Threads,
            MinorFaults,
            MajorFaults,
            AnonymousBytes,
            Cores,
        ]
    };

    /// Its name in JSON.
    pub const fn key(self) -> &'static str {
        match self {
            Metric::ResidentBytes => "rss_bytes",
            Metric::HeapBytes => "heap_bytes",
            Metric::CgroupBytes => "cgroup_bytes",
            Metric::CgroupLimitBytes => "cgroup_limit_bytes",
            Metric::MachineBytes => "machine_bytes",
            Metric::OomKills => "oom_kills",
            Metric::CpuNs => "cpu_ns",
            Metric::CpuQuota => "cpu_quota_millicores",
            Metric::ThrottledNs => "throttled_ns",
            Metric::CpuPressureNs => "cpu_pressure_ns",
            Metric::MemoryPressureNs => "memory_pressure_ns",
            Metric::IoPressureNs => "io_pressure_ns",
            Metric::Descriptors => "descriptors",
            Metric::DescriptorLimit => "descriptor_limit",
            Metric::Threads => "threads",
            Metric::MinorFaults => "minor_faults",
            Metric::MajorFaults => "major_faults",
            Metric::AnonymousBytes => "anonymous_bytes",
            Metric::Cores => "cores",
        }
    }

    /// Whether it is a total since some start, rather than a level.
    pub const fn counts_up(self) -> bool {
        use Metric::*;
        matches!(
            self,
            OomKills
                | CpuNs
                | ThrottledNs
                | CpuPressureNs
                | MemoryPressureNs
                | IoPressureNs
                | MinorFaults
                | MajorFaults
        )
    }
}

/// The vitals of one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading([Option<u64>; Metric::ALL.len()]);

impl Reading {
    pub fn set(&mut self, metric: Metric, value: Option<u64>) {
        self.0[metric as usize] = value;
    }

    pub fn get(&self, metric: Metric) -> Option<u64> {
        self.0[metric as usize]
    }

    /// The words that follow the ticks.
    pub fn encode(self) -> impl Iterator<Item = u64> {
        let bits = self.0.iter().rev().fold(0, |bits, value| bits << 1 | u64::from(value.is_some()));
        std::iter::once(bits).chain(self.0.into_iter().flatten())
    }

    pub fn decode(mut words: impl Iterator<Item = u64>) -> Reading {
        let bits = words.next().unwrap_or(0);
        Reading(std::array::from_fn(|bit| if bits >> bit & 1 == 1 { words.next() } else { None }))
    }
}

/// A reason why observations are missing. Its number is its bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    VitalsOff,
    StacksOff,
    /// The library was built without the unwinder, or has none for the platform.
    NoUnwinder,
    NoBackgroundThread,
    /// The background thread has no descriptor table of its own, and so opens no files.
    SharedDescriptors,
    /// `/proc` is missing, or belongs to another pid namespace.
    NoProc,
    /// The process may not read which system calls its threads are in.
    CallsUnreadable,
    MemoryUnreadable,
    GaugesFull,
    ModulesFull,
}

impl Gap {
    pub const ALL: [Gap; 10] = [
        Gap::VitalsOff,
        Gap::StacksOff,
        Gap::NoUnwinder,
        Gap::NoBackgroundThread,
        Gap::SharedDescriptors,
        Gap::NoProc,
        Gap::CallsUnreadable,
        Gap::MemoryUnreadable,
        Gap::GaugesFull,
        Gap::ModulesFull,
    ];

    pub const fn bit(self) -> u64 {
        1 << self as u32
    }
}

/// The cgroup's file that counts OOM kills. Whoever finds the process dead reads it once more.
pub mod oom_counter {
    /// The count that was read then, or [`ABSENT`](super::ABSENT).
    pub const AFTER_DEATH: usize = 0;
    /// The file's device and inode, which tell it from that of a later cgroup with the same name.
    pub const IDENTITY: usize = 1;
    /// Its path, as text.
    pub const PATH: usize = 3;
    pub const PATH_WORDS: usize = 68;
}

/// The frames of a native stack, the innermost first.
pub mod stack {
    /// 1 if the last frame is the thread's outermost.
    pub const IS_COMPLETE: usize = 1;
    /// How many frames are left out after the first [`INNER_FRAMES`].
    pub const OMITTED: usize = 2;
    pub const FRAMES: usize = 3;
    pub const MAX_FRAMES: usize = 124;
    pub const INNER_FRAMES: usize = 92;
    /// A frame is its module's number above an address in that module's file. Module 0 is unknown, and has no addresses.
    pub const MODULE_SHIFT: u32 = 48;
}

/// Where one thread stood, and from when until when.
pub mod sighting {
    /// An [`occasion`].
    pub const OCCASION: usize = 0;
    pub const TID: usize = 1;
    /// The ticks at which the thread was first and last known to stand there.
    pub const SINCE: usize = 2;
    pub const UNTIL: usize = 3;
    /// The key of its stack, or 0.
    pub const STACK: usize = 4;
    /// The futex's address or the descriptor that the thread waits for, or [`ABSENT`](super::ABSENT).
    pub const OBJECT: usize = 5;
    /// The thread's name and the system call's, in two words each, padded with zeros.
    pub const NAME: usize = 6;
    pub const CALL: usize = 8;
    pub const WORDS: usize = 10;

    pub mod occasion {
        pub const BLOCKED: u64 = 0;
        /// The thread was blocked, and has run or ended since.
        pub const WAS_BLOCKED: u64 = 1;
        pub const SIGNAL: u64 = 2;
        pub const PANIC: u64 = 3;
    }

    /// The first 16 bytes of a name.
    pub fn encode_name(name: &[u8]) -> [u64; 2] {
        let mut words = crate::wire::text::padded(name);
        [0; 2].map(|_| words.next().unwrap_or(0))
    }
}
