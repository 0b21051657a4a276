//! The geometry of a cache: the user's, or this machine's.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use aftertrace_core::units::parse_size;
use serde::Serialize;

/// These limits bound a simulation, which keeps eight bytes for each line and searches a set's ways one by one.
const MAX_LINES: u64 = 1 << 26;
const MAX_WAYS: u64 = 1 << 12;

/// One level of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Geometry {
    pub size: u64,
    pub ways: u64,
    pub line: u64,
}

impl Geometry {
    /// The levels to simulate on a machine that does not describe its caches.
    pub const TYPICAL: [Geometry; 3] = [
        Geometry { size: 32 << 10, ways: 8, line: 64 },
        Geometry { size: 1 << 20, ways: 16, line: 64 },
        Geometry { size: 32 << 20, ways: 16, line: 64 },
    ];

    fn new(size: u64, ways: u64, line: u64) -> Result<Geometry, String> {
        if !line.is_power_of_two() || !(4..=4096).contains(&line) {
            return Err("a line is a power of two from 4 to 4096 bytes".into());
        }
        if !(1..=MAX_WAYS).contains(&ways) {
            return Err(format!("a set has from 1 to {MAX_WAYS} ways"));
        }
        if size == 0 || !size.is_multiple_of(ways * line) {
            return Err(format!("the size must be a whole number of sets, which have {} bytes", ways * line));
        }
        if size / line > MAX_LINES {
            return Err(format!("a level has at most {MAX_LINES} lines"));
        }
        Ok(Geometry { size, ways, line })
    }

    pub fn sets(self) -> u64 {
        self.size / (self.ways * self.line)
    }

    /// The data caches of the first processor, from the nearest, if Linux describes them.
    pub fn of_this_machine() -> Option<Vec<Geometry>> {
        described_in(Path::new("/sys/devices/system/cpu/cpu0/cache"))
    }
}

fn described_in(folder: &Path) -> Option<Vec<Geometry>> {
    let mut levels = Vec::new();
    for cache in fs::read_dir(folder).ok()?.flatten() {
        let text = |name: &str| fs::read_to_string(cache.path().join(name)).ok();
        let number = |name: &str| text(name)?.trim().parse::<u64>().ok();
        if text("type").is_some_and(|kind| kind.trim() != "Instruction") {
            let (ways, line) = (number("ways_of_associativity")?, number("coherency_line_size")?);
            let size = number("number_of_sets")?.checked_mul(ways)?.checked_mul(line)?;
            levels.push((number("level")?, Geometry::new(size, ways, line).ok()?));
        }
    }
    levels.sort_by_key(|&(level, _)| level);
    (!levels.is_empty()).then(|| levels.into_iter().map(|(_, geometry)| geometry).collect())
}

impl FromStr for Geometry {
    type Err = String;

    fn from_str(text: &str) -> Result<Geometry, String> {
        const FORM: &str = "expected SIZE,WAYS or SIZE,WAYS,LINE, such as 32KiB,8,64";
        let (size, ways, line) = match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [size, ways] => (size, ways, "64"),
            [size, ways, line] => (size, ways, line),
            _ => return Err(FORM.into()),
        };
        let bytes = |text: &str| text.parse().or_else(|_| parse_size(text)).map_err(|error| error.to_string());
        Geometry::new(bytes(size)?, ways.parse().map_err(|_| FORM)?, bytes(line)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_describes_data_caches_in_any_order() {
        let folder = tempfile::tempdir().unwrap();
        let caches = [["3", "Unified", "11", "53248"], ["1", "Instruction", "8", "64"], ["1", "Data", "12", "64"]];
        for (index, values) in caches.iter().enumerate() {
            let cache = folder.path().join(format!("index{index}"));
            fs::create_dir(&cache).unwrap();
            fs::write(cache.join("coherency_line_size"), "64\n").unwrap();
            for (name, value) in ["level", "type", "ways_of_associativity", "number_of_sets"].iter().zip(values) {
                fs::write(cache.join(name), format!("{value}\n")).unwrap();
            }
        }
        let expected = ["48KiB,12", "36608KiB, 11, 64"].map(|text| text.parse().unwrap());
        assert_eq!(described_in(folder.path()).unwrap(), expected);
    }
}
