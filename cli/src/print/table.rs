//! Columns that fit the screen.

use std::io;

use unicode_width::UnicodeWidthStr;

use super::names::fit_name;
use super::printer::Printer;
use super::screen::TextStyle;

/// A column of names, then columns of figures, then perhaps a column of notes. Cells must be printable.
pub struct TextTable {
    rows: Vec<Vec<String>>,
    has_notes: bool,
    indent: usize,
}

impl TextTable {
    pub fn new(indent: usize, titles: &[&str]) -> TextTable {
        TextTable { rows: vec![titles.iter().map(|&title| title.to_owned()).collect()], has_notes: false, indent }
    }

    /// Makes the last column one of notes, which is left out on a screen too narrow for both it and the names.
    pub fn with_notes(self) -> TextTable {
        TextTable { has_notes: true, ..self }
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.rows.push(row);
    }

    pub fn write(&self, out: &mut Printer<'_>) -> io::Result<()> {
        const GAP: usize = 2;
        const NARROWEST: usize = 14;
        let column = |index: usize| self.rows.iter().filter_map(move |row| row.get(index));
        let filled = |index: &usize| *index == 0 || column(*index).skip(1).any(|cell| !cell.is_empty());
        let widest = |index: usize| column(index).map(|cell| cell.width()).max().unwrap_or(0);
        let figures_end = self.rows[0].len() - usize::from(self.has_notes);
        let figures: Vec<_> = (1..figures_end).filter(filled).map(|index| (index, widest(index))).collect();
        let taken = self.indent + figures.iter().map(|(_, width)| width + GAP).sum::<usize>();
        let room = out.screen.width.saturating_sub(taken);
        let name_width = widest(0).min(room.max(NARROWEST));
        let note_width = room.saturating_sub(name_width + GAP);
        let notes = filled(&figures_end) && note_width >= NARROWEST.min(widest(figures_end));
        for (number, row) in self.rows.iter().enumerate() {
            let cell = |index: usize| row.get(index).map_or("", String::as_str);
            let name = fit_name(cell(0), name_width);
            let mut line = " ".repeat(self.indent) + &name + &" ".repeat(name_width.saturating_sub(name.width()));
            for &(index, width) in &figures {
                line.extend([&" ".repeat(GAP + width - cell(index).width()), cell(index)]);
            }
            if notes {
                line.extend([" ".repeat(GAP), fit_name(cell(figures_end), note_width)]);
            }
            let line = line.trim_end();
            writeln!(
                out.stream,
                "{}",
                if number == 0 { out.screen.paint(TextStyle::Faint, line) } else { line.to_owned() }
            )?;
        }
        Ok(())
    }
}
