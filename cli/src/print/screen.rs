//! How wide the output may be, and whether it may have colour.

use std::env;
use std::fmt::Display;
use std::io::IsTerminal;

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// In columns. A pipe or file has no limit, so that names and sentences stay whole for `grep`.
    pub width: usize,
    pub colour: bool,
    pub is_terminal: bool,
}

#[derive(Clone, Copy)]
pub enum TextStyle {
    Strong,
    Faint,
    Alarm,
}

impl Screen {
    pub fn of(stream: &impl IsTerminal) -> Screen {
        let is_terminal = stream.is_terminal();
        let asked = env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
        let measured = || terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0));
        let width = asked.filter(|&width| width > 0).or_else(|| is_terminal.then(measured));
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Screen { width: width.unwrap_or(usize::MAX).max(40), colour: is_terminal && !refused, is_terminal }
    }

    pub fn paint(self, style: TextStyle, text: impl Display) -> String {
        let code = match style {
            _ if !self.colour => return text.to_string(),
            TextStyle::Strong => "1",
            TextStyle::Faint => "2",
            TextStyle::Alarm => "1;31",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
