//! The formats' names and file endings.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use aftertrace_core::trace::Printable;

/// A trace format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Our own, which carries everything.
    Native,
    /// LLVM XRay's flight data recorder format. Written as version 5.
    XRay,
    /// The same, written as version 1.
    XRayV1,
    /// Heph's trace format.
    Heph,
    /// The same, kept within what Heph's own converter can take.
    HephPlain,
    /// Cacheray's memory trace.
    Cacheray,
    /// The Common Trace Format 1.8: a folder.
    Ctf,
    /// apitrace's format.
    Apitrace,
    /// Perfetto's protobuf. Written only.
    Perfetto,
    /// Chrome's trace event JSON. Written only.
    Chrome,
}

impl Format {
    /// Every format.
    pub const ALL: &'static [Format] = &[
        Format::Native,
        Format::XRay,
        Format::XRayV1,
        Format::Heph,
        Format::HephPlain,
        Format::Cacheray,
        Format::Ctf,
        Format::Apitrace,
        Format::Perfetto,
        Format::Chrome,
    ];

    /// The name that settings and flags use.
    pub const fn name(self) -> &'static str {
        match self {
            Format::Native => "native",
            Format::XRay => "xray",
            Format::XRayV1 => "xray-v1",
            Format::Heph => "heph",
            Format::HephPlain => "heph-plain",
            Format::Cacheray => "cacheray",
            Format::Ctf => "ctf",
            Format::Apitrace => "apitrace",
            Format::Perfetto => "perfetto",
            Format::Chrome => "chrome",
        }
    }

    /// The ending of its files, without the dot.
    pub const fn extension(self) -> &'static str {
        match self {
            Format::Native => "aftertrace",
            Format::XRay | Format::XRayV1 => "xray",
            Format::Heph | Format::HephPlain => "heph",
            Format::Cacheray => "cacheray",
            Format::Ctf => "ctf",
            Format::Apitrace => "trace",
            Format::Perfetto => "pftrace",
            Format::Chrome => "json",
        }
    }

    /// The format that the ending of `path` stands for.
    ///
    /// # Errors
    /// When it stands for none.
    pub fn of_path(path: &Path) -> Result<Format, UnknownFormat> {
        let ending = path.extension().unwrap_or_default();
        let found = Format::ALL.iter().find(|format| ending.eq_ignore_ascii_case(format.extension()));
        found.copied().ok_or_else(|| UnknownFormat { text: path.display().to_string(), is_path: true })
    }
}

#[cfg(not(feature = "foreign"))]
pub(super) fn not_built(format: Format) -> std::io::Error {
    std::io::Error::other(format!(
        "{format} needs aftertrace's feature `formats`, which this program was built without"
    ))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes a format's name or its file ending, in any case.
impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(text: &str) -> Result<Format, UnknownFormat> {
        let is = |name: &str| text.trim().trim_start_matches('.').eq_ignore_ascii_case(name);
        let found = Format::ALL.iter().find(|format| is(format.name()) || is(format.extension()));
        found.copied().ok_or_else(|| UnknownFormat { text: text.to_owned(), is_path: false })
    }
}

/// A name or a path that stands for no format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownFormat {
    text: String,
    is_path: bool,
}

impl fmt::Display for UnknownFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = Printable(&self.text);
        if self.is_path {
            let mut endings: Vec<_> = Format::ALL.iter().map(|format| format.extension()).collect();
            endings.dedup();
            write!(f, "the ending of `{text}` names no format; the endings are .{}", endings.join(", ."))
        } else {
            let names: Vec<_> = Format::ALL.iter().map(|format| format.name()).collect();
            write!(f, "`{text}` is not a format; the formats are {}", names.join(", "))
        }
    }
}

impl std::error::Error for UnknownFormat {}
