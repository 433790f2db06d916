//! Small pieces of text.

use std::time::Duration;

pub use regatta_proto::words;
use regatta_proto::{DiffStat, Failure, Spending, Usage, dollars};

/// One line, in which nothing can steer a terminal.
pub fn safe(text: &str) -> String {
    safe_lines(&console::strip_ansi_codes(text).replace(['\n', '\t'], " "))
}

/// Text with its line ends and tabs, and every other control character shown as an escape.
pub fn safe_lines(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if (c.is_control() && !matches!(c, '\n' | '\t')) || reorders(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Like [`safe`], and at most `width` columns wide.
pub fn clipped(text: &str, width: usize) -> String {
    console::truncate_str(&safe(text), width, "…").into_owned()
}

/// As code, in which nothing mentions a person, closes an issue or is markup.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", safe_lines(text))
}

/// The parts that are not empty, with a blank line between them.
pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Such as `2.5s` or `1h05m`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Those of every kind, in short.
pub fn tokens(usage: Usage) -> String {
    thousands(usage.tokens())
}

/// Such as `950` or `1.2k`.
pub fn thousands(count: u64) -> String {
    match count {
        count @ 0..1000 => count.to_string(),
        count @ 1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        count => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// An unknown cost is never shown as zero, and nor is a small one.
pub fn cost(usage: Usage) -> String {
    usage.cost_micro_usd.map_or("unknown".to_owned(), dollars)
}

/// The money that was measured, and what is not known beside it.
pub fn spent(Spending { measured, unknown, assumed, .. }: Spending) -> String {
    let charged = assumed.map(|amount| format!(" (charged {amount})")).unwrap_or_default();
    match measured.and_then(|amount| amount.micro_usd) {
        Some(money) if unknown == 0 => dollars(money),
        Some(money) => format!("{} + unknown{charged}", dollars(money)),
        None => format!("unknown{charged}"),
    }
}

/// The tokens that were measured, or `unknown`.
pub fn tokens_spent(spending: Spending) -> String {
    spending.measured.and_then(|amount| amount.tokens).map_or("unknown".to_owned(), thousands)
}

/// A time on the user's own clock, such as `Thu 31 Dec 15:04 CET`.
pub fn local_time(time: regatta_proto::time::Timestamp) -> String {
    let time = jiff::Timestamp::from_second(time.seconds).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %-d %b %H:%M %Z").to_string()
}

/// A failure's cause, and what to do about it.
pub fn failure(Failure { message, hint, .. }: &Failure) -> String {
    if hint.is_empty() { message.clone() } else { format!("{message} ({hint})") }
}

/// What follows the words that a check failed: a colon and its last line, if it printed any.
pub fn last_words(line: &str) -> String {
    if line.is_empty() { String::new() } else { format!(": {line}") }
}

/// Such as `+3 -1 in 2 files`.
pub fn change(stat: DiffStat) -> String {
    format!("+{} -{} in {}", stat.insertions, stat.deletions, count(stat.files as usize, "file"))
}

/// Such as `1 file` or `2 files`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of a commit's id.
pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_steers_the_terminal() {
        assert_eq!(
            safe("\x1b[31mred\x1b[0m\nnext\rover\x07\u{202e}"),
            r"red next\rover\u{7}\u{202e}"
        );
        assert_eq!(safe_lines("a\tb\r\n\x1b[2J\n"), "a\tb\n\\u{1b}[2J\n");
    }

    #[test]
    fn a_cost_is_zero_only_if_it_is() {
        let costs = [None, Some(0), Some(1), Some(19_800)]
            .map(|cost_micro_usd| cost(Usage { cost_micro_usd, ..Usage::default() }));
        assert_eq!(costs, ["unknown", "$0.00", "<$0.01", "$0.02"]);
    }
}
