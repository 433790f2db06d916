//! Reading items from text: CSV, JSON, JSON Lines or plain lines, however a person or a spreadsheet saved it.

use std::collections::BTreeMap;
use std::path::Path;

use regatta_graph::item::key;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down a header may be, under a title and notes.
const HEADER_LINES: usize = 20;

/// An item's fields as JSON text, so that each number stays as it was typed.
pub type Fields = BTreeMap<String, Box<RawValue>>;
/// An item's fields, and the line that it starts on.
pub type Entry = (usize, Fields);
/// Where the text stops making sense, and why.
pub type Fault = (usize, String);

/// What a table's reader has done that its author may not expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    /// It left out a title or a repeated header.
    LeftOut,
    /// It left out a cell whose column has no name.
    Unnamed,
    /// Quotes made one item of lines that each look like a row.
    Joined,
}

/// The lines that each remark is about.
pub type Remarks = BTreeMap<Remark, Vec<usize>>;

/// Hands over each item in turn. `name` is the file's, whose extension may say what it is.
pub fn read(text: &str, name: &Path, mut visit: impl FnMut(Entry)) -> Result<Remarks, Fault> {
    // Of files that were joined, each may have had a byte order mark.
    let text = &*text.replace("\n\u{feff}", "\n");
    // As copied from a chat or a page. The opening fence's line end stays, for the sake of line numbers.
    let fenced = text.trim_end().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.and_then(|inside| inside.get(inside.find('\n')?..)).unwrap_or(text);
    let extension = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let start = text.trim_start();
    let is_json = matches!(&*extension, "json" | "jsonl" | "ndjson")
        || (!matches!(&*extension, "csv" | "tsv")
            && start.get(1..).map(str::trim_start).is_some_and(|rest| match &start[..1] {
                "{" => rest.starts_with('"'),
                "[" => {
                    rest.starts_with(['"', '{', ']'])
                        || serde_json::from_str::<&RawValue>(text).is_ok()
                }
                _ => false,
            }));
    if is_json {
        return json(text, visit).map(|()| Remarks::new());
    }
    let is_table = matches!(&*extension, "csv" | "tsv");
    match header(text, is_table) {
        Some((before, separator)) => table(text, before, separator, visit),
        None if is_table && !start.is_empty() => {
            Err((1, "no header with a column `id` is near the top".to_owned()))
        }
        None => {
            let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
            for (number, line) in lines {
                if serde_json::from_str::<Fields>(line).is_ok_and(|fields| !fields.is_empty()) {
                    return Err((
                        number,
                        "it is JSON, and the first line is not; take the title out".to_owned(),
                    ));
                }
                visit((number, only_id(raw(&line))));
            }
            Ok(Remarks::new())
        }
    }
}

fn only_id(id: Box<RawValue>) -> Fields {
    Fields::from([("id".to_owned(), id)])
}

pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

/// A row knows its item by a digest of this text, which is one line with the names in order.
pub fn to_json(fields: &Fields) -> String {
    raw(fields).get().to_owned()
}

/// The same JSON without spaces and with names in order. Its depth must have been checked.
fn compact(value: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let text = value.get();
    Ok(match text.as_bytes()[0] {
        b'{' => {
            let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            raw(&fields
                .map(|(name, value)| Ok((name, compact(value)?)))
                .collect::<serde_json::Result<Fields>>()?)
        }
        b'[' => raw(&serde_json::from_str::<Vec<&RawValue>>(text)?
            .into_iter()
            .map(compact)
            .collect::<Result<Vec<_>, _>>()?),
        b'"' => raw(&serde_json::from_str::<String>(text)?),
        _ => value.to_owned(),
    })
}

/// One list, an object that has one, or a series of either kind of item.
fn json(text: &str, mut visit: impl FnMut(Entry)) -> Result<(), Fault> {
    let fault = |error: serde_json::Error| (error.line(), format!("it is not whole JSON: {error}"));
    let (mut counted, mut line) = (0, 1);
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(fault)?;
        let fields: Option<BTreeMap<String, &RawValue>> = serde_json::from_str(document.get()).ok();
        let lists = fields.iter().filter(|fields| {
            fields.keys().all(|name| key(name) != "id") && text.trim() == document.get()
        });
        let lists: Vec<_> = lists
            .flat_map(|fields| fields.values())
            .filter(|value| value.get().starts_with('['))
            .collect();
        let list = if let [only] = lists[..] { *only } else { document };
        for raw in serde_json::from_str::<Vec<&RawValue>>(list.get()).unwrap_or(vec![list]) {
            let offset = raw.get().as_ptr() as usize - text.as_ptr() as usize;
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            let checked = serde_json::from_str::<serde_json::Value>(raw.get());
            let item =
                checked.and_then(|_| compact(raw)).map_err(|error| (line, error.to_string()))?;
            let fields: Fields = serde_json::from_str(item.get()).unwrap_or_else(|_| only_id(item));
            if fields.keys().filter(|name| key(name) == "id").count() > 1 {
                return Err((line, "two fields are called `id`".to_owned()));
            }
            visit((line, fields));
        }
    }
    Ok(())
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// How many lines come before the first that has a column `id`, and the separator that gives it most columns.
fn header(text: &str, is_table: bool) -> Option<(usize, u8)> {
    let mut lines =
        text.lines().take(HEADER_LINES).enumerate().filter(|(_, line)| !line.trim().is_empty());
    let is_first = |number: usize| text.lines().take(number).all(|line| line.trim().is_empty());
    let columns = |number: usize, line: &str| {
        let width = |separator: &u8| {
            let names = reader(line, *separator).records().next()?.ok()?;
            names
                .iter()
                .any(|name| key(name.trim().trim_matches('"')) == "id")
                .then_some((names.len(), *separator))
        };
        let (width, separator) =
            SEPARATORS.iter().rev().filter_map(width).max_by_key(|counted| counted.0)?;
        // Among plain lines, one that says `id` is an item unless it heads them or is set apart from a title.
        let is_set_apart =
            || text.lines().nth(number - 1).is_some_and(|line| line.trim().is_empty());
        (is_table || width > 1 || is_first(number) || is_set_apart()).then_some((number, separator))
    };
    lines.find_map(|(number, line)| columns(number, line))
}

fn table(
    text: &str,
    before: usize,
    separator: u8,
    mut visit: impl FnMut(Entry),
) -> Result<Remarks, Fault> {
    let has_words = |line: &str| line.chars().any(char::is_alphanumeric);
    let title = (1..).zip(text.lines().take(before)).filter(|(_, line)| has_words(line));
    let mut remarks = Remarks::new();
    let mut remark = |remark: Remark, line: usize| remarks.entry(remark).or_default().push(line);
    title.for_each(|(number, _)| remark(Remark::LeftOut, number));
    let text = text.splitn(before + 1, '\n').last().unwrap_or_default();
    let (mut records, mut names) = (reader(text, separator).into_records(), Vec::new());
    while let Some(record) = records.next() {
        let record = record.map_err(|error| (before + 1, error.to_string()))?;
        let (start, end) = (
            record.position().map_or(0, |position| position.byte() as usize),
            records.reader().position().byte() as usize,
        );
        let written = &text[start..end];
        let line = before
            + record.position().map_or(0, |position| position.line() as usize)
            + written.len()
            - written.trim_start_matches('\n').len();
        let cells: Vec<&str> = record.iter().map(trimmed).collect();
        let has_text = |cell: &String| !cell.is_empty();
        let heads = || cells.iter().map(|cell| cell.to_lowercase());
        let is_id = |(name, _): &(&String, _)| key(name) == "id";
        let splits_id =
            names.iter().zip(&cells).find(is_id).is_some_and(|(_, id)| id.contains('\n'));
        if splits_id || has_open_quote(written.trim_matches('\n'), separator) {
            return Err((line, "a quote that opens here is never closed".to_owned()));
        } else if names.is_empty() {
            names = cells.iter().map(|cell| cell.trim_matches('"').to_lowercase()).collect();
            let mut keys = std::collections::HashSet::new();
            if let Some(name) =
                names.iter().find(|name| !name.is_empty() && !keys.insert(key(name)))
            {
                return Err((line, format!("two columns are called `{name}`")));
            }
        } else if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err((
                line,
                format!(
                    "it has {} cells, and the header {}; quote a cell that has the separator in it",
                    cells.len(),
                    names.len()
                ),
            ));
        } else if heads().filter(has_text).eq(names.iter().filter(|name| has_text(name)).cloned()) {
            remark(Remark::LeftOut, line);
        } else if heads().any(|cell| cell == "id")
            && (written.starts_with('\n')
                || (names.len() > 1 && names.iter().all(|name| heads().any(|cell| cell == *name))))
        {
            let why = format!(
                "it looks like a header, and so does line {}; keep one of them",
                before + 1
            );
            return Err((line, why));
        } else if cells.iter().any(|cell| !cell.is_empty()) && !is_rule(written, separator) {
            // A first column with no name has the rows' numbers.
            if names
                .iter()
                .zip(&cells)
                .skip(1)
                .any(|(name, cell)| name.is_empty() && !cell.is_empty())
            {
                remark(Remark::Unnamed, line);
            }
            let lines = Vec::from_iter(written.trim_matches('\n').lines());
            if lines.len() > 1
                && lines.iter().all(|row| row.split(char::from(separator)).count() == names.len())
            {
                remark(Remark::Joined, line);
            }
            let cells = cells.into_iter().chain(std::iter::repeat("")).map(|cell| raw(&cell));
            visit((
                line,
                names.iter().cloned().zip(cells).filter(|(name, _)| !name.is_empty()).collect(),
            ));
        }
    }
    Ok(remarks)
}

/// The CSV reader takes quotes for text if a space comes before them.
fn trimmed(cell: &str) -> &str {
    let quoted = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| cell.starts_with(' ')).unwrap_or(cell.trim())
}

/// Whether a record is the rule under the header of a table in Markdown.
fn is_rule(record: &str, separator: u8) -> bool {
    separator == b'|' && record.contains("--") && record.trim().chars().all(|c| "|-: ".contains(c))
}

/// Whether a record has a quoted cell that never ends, or that runs over lines and ends in the middle
/// of another cell. The CSV reader allows both, and takes the rows in between for part of that cell.
fn has_open_quote(mut record: &str, separator: u8) -> bool {
    let separator = char::from(separator);
    loop {
        if let Some(quoted) = record.strip_prefix('"') {
            // Two quotes in a row stand for one.
            let Some(end) = quoted.replace("\"\"", "..").find('"') else { return true };
            record = &quoted[end + 1..];
            let after = record.split(separator).next().unwrap_or_default();
            if quoted[..end].contains('\n') && !after.trim().is_empty() {
                return true;
            }
        }
        let Some((_, rest)) = record.split_once(separator) else { return false };
        record = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(name: &str, text: &str) -> Result<Vec<String>, Fault> {
        let mut found = Vec::new();
        read(text, name.as_ref(), |(line, fields)| {
            found.push(format!("{line} {}", to_json(&fields)))
        })
        .map(|_| found)
    }

    #[test]
    fn each_form_gives_its_items_with_their_lines() {
        for (name, text, expected) in [
            (
                "a.csv",
                "Export\n\nID;n\n\na;\"x;y\"\n;\nb\n",
                [r#"5 {"id":"a","n":"x;y"}"#, r#"7 {"id":"b","n":""}"#],
            ),
            (
                "-",
                "n\tid\n1,5\ta\n\"2\n3\"\tb",
                [r#"2 {"id":"a","n":"1,5"}"#, r#"3 {"id":"b","n":"2\n3"}"#],
            ),
            ("-", "```csv\nid\na\nb\n```\n", [r#"3 {"id":"a"}"#, r#"4 {"id":"b"}"#]),
            ("a.csv", "Open tickets\nid\na\nb\n", [r#"3 {"id":"a"}"#, r#"4 {"id":"b"}"#]),
            (
                "a.csv",
                "id,n\na,\"\"\"x\ny\"\"\"\nb,5\" nail",
                [r#"2 {"id":"a","n":"\"x\ny\""}"#, r#"4 {"id":"b","n":"5\" nail"}"#],
            ),
            (
                "a.json",
                "[3.10, {\"n\": {\"b\": 1.0, \"a\": [ 1e3 ]},\n\"id\": 12345678901234567890123}]",
                [r#"1 {"id":3.10}"#, r#"1 {"id":12345678901234567890123,"n":{"a":[1e3],"b":1.0}}"#],
            ),
            (
                "a.csv",
                "\"n\", \"id\"\n1, \"a\"\n2, b",
                [r#"2 {"id":"a","n":"1"}"#, r#"3 {"id":"b","n":"2"}"#],
            ),
            ("a.md", "| id |\n|:--|\n| a |\n| b |", [r#"3 {"id":"a"}"#, r#"4 {"id":"b"}"#]),
            ("a.txt", "a,b\n\n [id].tsx \n", [r#"1 {"id":"a,b"}"#, r#"3 {"id":"[id].tsx"}"#]),
            ("-", "[\n\"a\",\n{\"id\": 2}]", [r#"2 {"id":"a"}"#, r#"3 {"id":2}"#]),
            ("a.json", "{\"items\": [1,\n2], \"total\": 2}", [r#"1 {"id":1}"#, r#"2 {"id":2}"#]),
            (
                "-",
                "{\"id\": 1, \"n\": []}\n\n{\"n\": [3]}\n",
                [r#"1 {"id":1,"n":[]}"#, r#"3 {"n":[3]}"#],
            ),
        ] {
            assert_eq!(entries(name, text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn the_lines_that_may_be_a_surprise_are_named() {
        for (text, remark, lines) in [
            ("Export\n,\nID,n\na,1\nID,n\nb,2", Remark::LeftOut, vec![1, 5]),
            ("id,n,\na,1,\n\u{feff}id,n\nb,2", Remark::LeftOut, vec![3]),
            (",id,name,\n0,a,Smith, J\n1,b,Lee,", Remark::Unnamed, vec![2]),
            ("id,n\na,\"one\nb,two\nc,5\"\nd,\"x\ny\"", Remark::Joined, vec![2]),
        ] {
            assert_eq!(read(text, "a.csv".as_ref(), drop), Ok([(remark, lines)].into()), "{text}");
        }
    }

    #[test]
    fn what_would_lose_an_item_is_a_fault() {
        for (name, text, line) in [
            ("a.csv", "name\na\n", 1),
            ("-", "{\"id\": 1}\n{\"id\": 2, \"ID\": 3}", 2),
            ("a.csv", "id,n\na,1\nb,\"2\nc,3\n", 3),
            ("a.csv", "id,n\na,1,5\n", 2),
            ("a.csv", "Sorted by: name, id\n\nid,n\na,1\n", 3),
            ("a.csv", "id,n\na,1\nn,id\n2,b\n", 3),
            ("a.txt", "Export\n{\"id\": 1}\n", 2),
            ("a.csv", "id,n\na,\"one\nb,two\nc,\"three\"\nd,four\n", 2),
            ("a.csv", "id,n\na,\"one\nb,two\nc,\"three\nd,four\n", 2),
            ("a.csv", "id\n\"a\nb\nc\"\nd\n", 2),
            ("a.csv", "id,\"n\na,1\nb,2\n", 1),
            ("-", "{\"id\": 1}\n{\"id\":", 2),
        ] {
            assert_eq!(entries(name, text).unwrap_err().0, line, "{text}");
        }
    }
}
