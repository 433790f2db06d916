//! Columns that line up, whatever the width or colour of their cells.

use console::{Alignment, measure_text_width, pad_str};

use super::text;
use regatta_client::error::{Error, Result};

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

/// Rows as CSV, in which no cell is a formula to a spreadsheet or a command to a terminal.
pub fn csv(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<String> {
    let headings = headings.iter().map(|heading| heading.to_string()).collect();
    let lines = [headings].into_iter().chain(rows).map(|row| csv_line(&row));
    Ok(lines.collect::<Result<Vec<_>>>()?.join("\n"))
}

/// One row of that, without its line end.
pub fn csv_line(row: &[String]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(row.iter().map(|cell| no_formula(cell))).map_err(Error::failed)?;
    let bytes = writer.into_inner().map_err(Error::failed)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned())
}

/// One row of a Markdown table, in which no text is markup or mentions a person.
pub fn markdown_line(row: &[String]) -> String {
    let escape = |c: char| match c {
        '@' => "@\u{200b}".to_owned(),
        '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '$' => format!("\\{c}"),
        c => c.to_string(),
    };
    let cells: Vec<String> =
        row.iter().map(|cell| no_formula(cell).chars().map(escape).collect()).collect();
    format!("| {} |", cells.join(" | "))
}

fn no_formula(cell: &str) -> String {
    match text::safe(cell) {
        cell if cell.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{cell}"),
        cell => cell,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_stays_one_cell_of_text() {
        let row = ["=1+1", "a,\"b\"", "c\nd", " @x"].map(str::to_owned).to_vec();
        assert_eq!(
            super::csv(&["a", "b", "c", "d"], [row]).unwrap(),
            "a,b,c,d\n'=1+1,\"a,\"\"b\"\"\",c d,' @x"
        );
    }
}
