//! Reads the fields of an object in JSON. One that is absent, or of another type, reads as empty.

use serde_json::Value;

/// A string's text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's elements.
pub fn items(array: &Value) -> std::slice::Iter<'_, Value> {
    array.as_array().map_or([].iter(), |items| items.iter())
}

/// The entry of `status.conditions` that has this type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

/// Whether that condition is true.
pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "True")
}
