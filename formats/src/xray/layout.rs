//! The sizes, tags and header that the reader and the writer agree on.

pub(super) const FORMAT: &str = "XRay";

pub(super) const HEADER: usize = 32;
pub(super) const FUNCTION: usize = 8;
pub(super) const METADATA: usize = 16;
pub(super) const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Time 0 in the files that we write. `llvm-xray account` takes tick 0 for "no record yet".
pub(super) const FIRST_TICK: u64 = 1;

/// The low four bits of a function record.
pub(super) mod action {
    pub(crate) const ENTRY: u32 = 0;
    pub(crate) const EXIT: u32 = 2;
    pub(crate) const TAIL_EXIT: u32 = 4;
    pub(crate) const ENTRY_WITH_ARGUMENTS: u32 = 6;
}

/// The first byte of a metadata record.
pub(super) mod tag {
    pub(crate) const NEW_BUFFER: u8 = 0x01;
    pub(crate) const END_OF_BUFFER: u8 = 0x03;
    pub(crate) const NEW_CPU: u8 = 0x05;
    pub(crate) const TSC_WRAP: u8 = 0x07;
    pub(crate) const WALL_TIME: u8 = 0x09;
    pub(crate) const CUSTOM_EVENT: u8 = 0x0b;
    pub(crate) const CALL_ARGUMENT: u8 = 0x0d;
    pub(crate) const EXTENTS: u8 = 0x0f;
    pub(crate) const TYPED_EVENT: u8 = 0x11;
    pub(crate) const PID: u8 = 0x13;
}

/// Whether a record that starts with `byte` is a function record with a known action.
#[inline(always)]
pub(super) const fn is_function(byte: u8) -> bool {
    byte & 0b1001 == 0
}

/// A metadata record: its tag in the low byte, then its body.
#[derive(Clone, Copy, Debug)]
pub(super) struct MetadataRecord(u128);

impl MetadataRecord {
    pub(super) const fn new(tag: u8, body: u128) -> MetadataRecord {
        MetadataRecord(body << 8 | tag as u128)
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<MetadataRecord> {
        bytes.first_chunk().map(|record| MetadataRecord(u128::from_le_bytes(*record)))
    }

    pub(super) const fn to_bytes(self) -> [u8; METADATA] {
        self.0.to_le_bytes()
    }

    pub(super) const fn tag(self) -> u8 {
        self.0 as u8
    }

    /// The eight bytes from `offset` in the body. A narrower field is their low part.
    pub(super) const fn field(self, offset: u32) -> u64 {
        (self.0 >> (8 + 8 * offset)) as u64
    }

    /// How many bytes of payload follow the record.
    pub(super) const fn payload(self) -> u64 {
        match self.tag() {
            tag::CUSTOM_EVENT | tag::TYPED_EVENT => self.field(0) as u32 as u64,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TraceHeader {
    pub(super) version: u16,
    pub(super) frequency: u64,
    pub(super) buffer_size: u64,
}

impl TraceHeader {
    const FLIGHT_DATA_RECORDER: u16 = 1;
    const CONSTANT_AND_NONSTOP: u32 = 0b11;

    pub(super) fn parse(bytes: &[u8]) -> Result<TraceHeader, String> {
        let ([kind, frequency, buffer_size, _, ..], _) = bytes.as_chunks() else {
            return Err(format!("the file ends within its {HEADER}-byte header"));
        };
        let [kind, frequency, buffer_size] = [*kind, *frequency, *buffer_size].map(u64::from_le_bytes);
        match (kind as u16, (kind >> 16) as u16) {
            (version @ 1..=5, Self::FLIGHT_DATA_RECORDER) => Ok(TraceHeader { version, frequency, buffer_size }),
            (1..=5, 0) => Err("it was recorded in basic mode, and only flight data recorder mode is read".into()),
            (version, kind) => Err(format!("version {version} of type {kind} is not version 1 to 5 of type 1")),
        }
    }

    pub(super) fn put(self, out: &mut Vec<u8>) {
        out.extend(self.version.to_le_bytes());
        out.extend(Self::FLIGHT_DATA_RECORDER.to_le_bytes());
        out.extend(Self::CONSTANT_AND_NONSTOP.to_le_bytes());
        out.extend([self.frequency, self.buffer_size, 0].map(u64::to_le_bytes).as_flattened());
    }

    /// The tag that every buffer starts with.
    pub(super) const fn first_tag(self) -> u8 {
        if self.version == 1 { tag::NEW_BUFFER } else { tag::EXTENTS }
    }
}
