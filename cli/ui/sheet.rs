//! Lines under short headings, as a mission's terms are laid out.

use super::text;

/// The most that is shown of an agent's name or command.
pub const LABEL_WIDTH: usize = 40;

/// Named sections, of which the empty ones are left out.
#[derive(Default)]
pub struct Sheet(Vec<String>);

impl Sheet {
    pub fn add(&mut self, name: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut name = Some(name);
        for entry in lines {
            for line in text::safe_lines(entry.as_ref()).lines() {
                self.0.push(
                    format!("  {:9}{line}", name.take().unwrap_or_default()).trim_end().to_owned(),
                );
            }
        }
    }

    pub fn render(&self) -> String {
        self.0.join("\n")
    }
}
