//! A fan-out's item as data: in a prompt, in a path, and in a process's variables.

use std::collections::BTreeMap;

use regatta_proto::Item;
use serde_json::Value;
use serde_json::value::RawValue;

/// The most that an item's JSON may have. It has to fit in one variable.
pub const MAX_BYTES: usize = 64 << 10;
/// The longest id.
pub const MAX_ID_BYTES: usize = 1024;

/// An item's fields, each as one line of JSON. A number is as it was typed.
pub struct Fields(BTreeMap<String, String>);

/// The form in which names of fields are compared, and in capitals become variables.
pub fn key(name: &str) -> String {
    name.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

/// The names in a template's `{{…}}`.
pub fn placeholders(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = substitute(template, |name| Ok(String::new()).inspect(|_| names.push(key(name))));
    names
}

impl Fields {
    /// None unless its JSON is an object.
    pub fn of(item: &Item) -> Option<Self> {
        let written: BTreeMap<String, &RawValue> = serde_json::from_str(&item.json).ok()?;
        let field = |(name, raw): (String, &RawValue)| match serde_json::from_str(raw.get()).ok()? {
            Value::String(text) => Some((key(&name), Value::String(text).to_string())),
            // In JSON a line can end only between values.
            _ => Some((key(&name), raw.get().replace(['\r', '\n'], ""))),
        };
        let mut fields: BTreeMap<_, _> = written.into_iter().map(field).collect::<Option<_>>()?;
        fields.insert("id".to_owned(), Value::from(item.id.as_str()).to_string());
        Some(Self(fields))
    }

    /// A field as plain text, unless it is missing or empty.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(plain(self.0.get(&key(name))?).trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Each value goes in as JSON, so it stays on one line and inside its quotes.
    pub fn in_prompt(&self, template: &str) -> Result<String, String> {
        substitute(template, |name| {
            Ok(self.0.get(&key(name)).ok_or_else(|| lacks(name))?.to_string())
        })
    }

    /// A value that would match more than itself is refused.
    pub fn in_path(&self, template: &str) -> Result<String, String> {
        substitute(template, |name| match self.text(name).ok_or_else(|| lacks(name))? {
            text if text.contains(['*', '?', '{', '}']) => {
                Err(format!("its `{name}` is a pattern, and no path"))
            }
            text => Ok(text),
        })
    }

    /// `REGATTA_ITEM_NAME` for each field that can be a variable.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.0.keys().filter(|name| name.is_ascii()).map(|name| {
            (
                format!("REGATTA_ITEM_{}", name.to_uppercase()),
                plain(&self.0[name]).replace('\0', ""),
            )
        })
    }
}

/// A string without its quotes, nothing for null, and anything else as it is.
fn plain(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or(json.to_owned(), Option::unwrap_or_default)
}

fn lacks(name: &str) -> String {
    format!("the item has no `{name}`")
}

/// In one pass, so that what a value holds is never taken for a placeholder.
fn substitute(
    mut template: &str,
    mut value: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once("{{") {
        text += before;
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        match rest.split_once("}}").filter(|(name, _)| is_name(name.trim())) {
            Some((name, after)) => (text, template) = (text + &value(name.trim())?, after),
            None => (text, template) = (text + "{{", rest),
        }
    }
    Ok(text + template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_items_text_stays_data() {
        let json = r#"{"File Name": "a\"\n{{n}} $(x)", "n": 7.10, "glob": "src/*"}"#.to_owned();
        let fields = Fields::of(&Item { id: "x".into(), json, ..Item::default() }).unwrap();
        assert_eq!(
            fields.in_prompt("{{ file_name }} {{N}} {{id}} {{a: 1}}").unwrap(),
            r#""a\"\n{{n}} $(x)" 7.10 "x" {{a: 1}}"#
        );
        assert_eq!(fields.in_prompt("{{other}}").unwrap_err(), "the item has no `other`");
        assert_eq!(fields.in_path("tests/{{n}}/**").unwrap(), "tests/7.10/**");
        assert!(fields.in_path("{{glob}}").is_err());
        assert!(
            fields.variables().any(|variable| variable == ("REGATTA_ITEM_N".into(), "7.10".into()))
        );
    }
}
