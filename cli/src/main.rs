//! The `aftertrace` command.

fn main() {}
