//! Reading items from text: CSV, JSON, JSON Lines or plain lines, however a person or a spreadsheet saved it.

use std::path::Path;

use regatta_graph::item::key;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down a header may be, under a title and notes.
const HEADER_LINES: usize = 20;

/// An item's fields, and the line that it starts on.
pub type Entry = (usize, Map<String, Value>);
/// Where the text stops making sense, and why.
pub type Fault = (usize, String);

/// Hands over each item in turn. `name` is the file's, whose extension may say what it is.
pub fn read(text: &str, name: &Path, mut visit: impl FnMut(Entry)) -> Result<(), Fault> {
    // As copied from a chat or a page. The opening fence's line end stays, for the sake of line numbers.
    let fenced = text.trim_end().strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    let text = fenced.and_then(|it| it.get(it.find('\n')?..)).unwrap_or(text);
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
        return json(text, visit);
    }
    match header(text) {
        Some((before, separator)) => table(text, before, separator, visit),
        None if matches!(&*extension, "csv" | "tsv") && !start.is_empty() => {
            Err((1, "no header with a column `id` is near the top".to_owned()))
        }
        None => {
            let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
            lines.for_each(|(number, line)| visit((number, only_id(line.into()))));
            Ok(())
        }
    }
}

fn only_id(id: Value) -> Map<String, Value> {
    Map::from_iter([("id".to_owned(), id)])
}

/// One list, an object that has one, or a series of either kind of item.
fn json(text: &str, mut visit: impl FnMut(Entry)) -> Result<(), Fault> {
    let fault = |error: serde_json::Error| (error.line(), format!("it is not whole JSON: {error}"));
    let (mut counted, mut line) = (0, 1);
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(fault)?;
        let fields: Option<std::collections::BTreeMap<String, &RawValue>> =
            serde_json::from_str(document.get()).ok();
        let lists = fields
            .iter()
            .filter(|it| it.keys().all(|name| key(name) != "id") && text.trim() == document.get());
        let lists: Vec<_> =
            lists.flat_map(|it| it.values()).filter(|it| it.get().starts_with('[')).collect();
        let list = if let [only] = lists[..] { *only } else { document };
        for raw in serde_json::from_str::<Vec<&RawValue>>(list.get()).unwrap_or(vec![list]) {
            let offset = raw.get().as_ptr() as usize - text.as_ptr() as usize;
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            visit((
                line,
                match serde_json::from_str(raw.get()).map_err(|error| (line, error.to_string()))? {
                    Value::Object(fields) => fields,
                    id => only_id(id),
                },
            ));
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
fn header(text: &str) -> Option<(usize, u8)> {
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
        let (width, separator) = SEPARATORS.iter().rev().filter_map(width).max_by_key(|it| it.0)?;
        // Among plain lines, one that says `id` is an item unless it heads them or is set apart from a title.
        let is_set_apart = || text.lines().nth(number - 1).is_some_and(|it| it.trim().is_empty());
        (width > 1 || is_first(number) || is_set_apart()).then_some((number, separator))
    };
    lines.find_map(|(number, line)| columns(number, line))
}

fn table(
    text: &str,
    before: usize,
    separator: u8,
    mut visit: impl FnMut(Entry),
) -> Result<(), Fault> {
    let text = text.splitn(before + 1, '\n').last().unwrap_or_default();
    let (mut records, mut names) = (reader(text, separator).into_records(), Vec::new());
    while let Some(record) = records.next() {
        let record = record.map_err(|error| (before + 1, error.to_string()))?;
        let (start, end) = (
            record.position().map_or(0, |it| it.byte() as usize),
            records.reader().position().byte() as usize,
        );
        let raw = &text[start..end];
        let line = before + record.position().map_or(0, |it| it.line() as usize) + raw.len()
            - raw.trim_start_matches('\n').len();
        let cells: Vec<&str> = record.iter().map(str::trim).collect();
        if names.is_empty() {
            names = cells.iter().map(|it| it.trim_matches('"').to_lowercase()).collect();
            let mut keys = std::collections::HashSet::new();
            if let Some(name) =
                names.iter().find(|name| !name.is_empty() && !keys.insert(key(name)))
            {
                return Err((line, format!("two columns are called `{name}`")));
            }
        } else if end == text.len()
            && raw.trim().contains('\n')
            && raw.matches('"').count() % 2 == 1
        {
            return Err((line, "a quote that opens here is never closed".to_owned()));
        } else if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err((
                line,
                format!(
                    "it has {} cells, and the header {}; quote a cell that has the separator in it",
                    cells.len(),
                    names.len()
                ),
            ));
        } else if cells.iter().any(|cell| !cell.is_empty())
            && !cells.iter().zip(&names).all(|(cell, name)| cell == name)
        {
            let cells = cells.into_iter().chain(std::iter::repeat("")).map(Value::from);
            visit((
                line,
                names.iter().cloned().zip(cells).filter(|(name, _)| !name.is_empty()).collect(),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(name: &str, text: &str) -> Result<Vec<String>, Fault> {
        let mut found = Vec::new();
        read(text, name.as_ref(), |(line, fields)| {
            found.push(format!("{line} {}", Value::Object(fields)))
        })
        .map(|()| found)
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
                [r#"2 {"n":"1,5","id":"a"}"#, r#"3 {"n":"2\n3","id":"b"}"#],
            ),
            ("-", "```csv\nid\na\nb\n```\n", [r#"3 {"id":"a"}"#, r#"4 {"id":"b"}"#]),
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
    fn what_would_lose_an_item_is_a_fault() {
        for (name, text, line) in [
            ("a.csv", "name\na\n", 1),
            ("a.csv", "id,n\na,1\nb,\"2\nc,3\n", 3),
            ("a.csv", "id,n\na,1,5\n", 2),
            ("-", "{\"id\": 1}\n{\"id\":", 2),
        ] {
            assert_eq!(entries(name, text).unwrap_err().0, line, "{text}");
        }
    }
}
