//! The machine's current boot.

/// What tells this boot of the machine from others, or zeros.
pub fn boot_id() -> [u64; 2] {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let id = u128::from_str_radix(&text.trim().replace('-', ""), 16).unwrap_or(0);
    [id as u64, (id >> 64) as u64]
}
