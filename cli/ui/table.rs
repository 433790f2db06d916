//! Columns that line up, whatever the width or colour of their cells.

use console::{Alignment, measure_text_width, pad_str};

#[derive(Default)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// A table whose columns have these headings. A column with nothing under its heading is left out.
    pub fn with_headings(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let mut rows: Vec<Vec<String>> = rows.into_iter().collect();
        let used: Vec<bool> = (0..headings.len())
            .map(|column| rows.iter().any(|row| !row[column].is_empty()))
            .collect();
        rows.insert(
            0,
            headings.iter().map(|heading| console::style(heading).dim().to_string()).collect(),
        );
        Self(
            rows.into_iter()
                .map(|row| {
                    row.into_iter()
                        .zip(&used)
                        .filter_map(|(cell, used)| used.then_some(cell))
                        .collect()
                })
                .collect(),
        )
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.0.push(cells.into_iter().map(Into::into).collect());
    }

    pub fn render(&self, indent: &str) -> String {
        let width = |column| {
            self.0
                .iter()
                .filter_map(|row| row.get(column))
                .map(|cell: &String| measure_text_width(cell))
                .max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let line = |row: &Vec<String>| {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
                .collect();
            format!("{indent}{}", cells.join("  ").trim_end())
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
