//! Formatting for text and JSON. This module imports nothing from the rest of the command.

pub mod json;
mod names;
mod printer;
mod screen;
mod table;
mod units;

pub use names::{call_text, location, path_text, shell_word, thread_label, thread_text};
pub use printer::Printer;
pub use screen::{Screen, TextStyle};
pub use table::TextTable;
pub use units::{Bytes, Count, DurationText, Timestamp, plural};
