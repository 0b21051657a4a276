//! Putting things on a screen or into JSON.

pub mod json;
mod names;
mod screen;
mod table;
mod units;

pub use names::{call_text, fit_name, location, path_text, shell_word, thread_text};
pub use screen::{Screen, Style};
pub use table::Table;
pub use units::{Bytes, Count, Lasting, Timestamp, plural};
