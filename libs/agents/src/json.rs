//! Reading JSON whose shape cannot be relied on, such as an agent's events and settings.

use std::path::Path;

use serde_json::{Map, Value};

use crate::Environment;
use crate::home::read;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Lays `over` on `base`: objects are merged, lists are joined, and anything else is replaced.
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (name, value) in over {
                merge(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

/// A JSON file's object; an empty one if it has none.
pub(crate) fn object(path: &Path) -> Value {
    parse_object(read(path))
}

/// Several agents allow comments.
pub(crate) fn parse_object(mut text: String) -> Value {
    let _ = json_strip_comments::strip(&mut text);
    serde_json::from_str::<Map<String, Value>>(&text).unwrap_or_default().into()
}

/// The variables in a JSON object.
pub(crate) fn variables_in(object: &Value) -> Environment {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let pairs = object.as_object().into_iter().flatten();
    pairs.map(|(name, value)| (name.clone(), text(value).into())).collect()
}

pub(crate) fn remove(object: &mut Value, names: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_may_have_a_byte_order_mark_and_comments() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), "\u{feff}{ // mine\r\n\"url\": \"http://a\" }").unwrap();
        assert_eq!(object(file.path())["url"], "http://a");
    }
}
