//! Makes objects with every field that the API server's OpenAPI document gives a kind.

use base64::prelude::*;
use fastrand::Rng;
use serde_json::{Value, json};

/// What the fields hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filling {
    /// Something other than zero.
    Full,
    /// Zero, which Go keeps only behind a pointer.
    Zero,
    /// Nothing: there are none.
    Bare,
    /// Any of those, field by field.
    Mixed,
}

pub struct Maker<'a> {
    /// The document's schemas, by name.
    pub schemas: &'a Value,
    pub filling: Filling,
    pub rng: &'a mut Rng,
}

impl Maker<'_> {
    pub fn make(&mut self, schema: &Value) -> Value {
        let is_zero = self.is(Filling::Zero);
        if let Some(reference) = schema["$ref"]
            .as_str()
            .or(schema["allOf"][0]["$ref"].as_str())
        {
            return self.named(reference.rsplit('/').next().unwrap(), is_zero);
        }
        if let Some(properties) = schema["properties"].as_object() {
            let mut members = serde_json::Map::new();
            for (name, schema) in properties {
                if !self.is(Filling::Bare) {
                    members.insert(name.clone(), self.make(schema));
                }
            }
            return Value::Object(members);
        }
        let format = schema["format"].as_str().unwrap_or_default();
        match (schema["type"].as_str().unwrap(), format) {
            ("array", _) => (0..self.count())
                .map(|_| self.make(&schema["items"]))
                .collect(),
            ("object", _) => (0..self.count())
                .map(|_| (self.text(), self.make(&schema["additionalProperties"])))
                .collect(),
            ("boolean", _) => json!(!is_zero),
            ("integer", _) if is_zero => json!(0),
            ("integer", "int32") => json!(self.rng.i32(..) | 1),
            ("integer", _) => json!(self.rng.i64(..) | 1),
            (_, _) if is_zero => json!(""),
            (_, "byte") => json!(BASE64_STANDARD.encode(self.rng.u64(..).to_le_bytes())),
            (_, _) => json!(self.text()),
        }
    }

    fn named(&mut self, name: &str, is_zero: bool) -> Value {
        let second = jiff::Timestamp::from_second(self.rng.i64(-1 << 31..1 << 33)).unwrap();
        match (name.rsplit('.').next().unwrap(), is_zero) {
            ("Time" | "MicroTime" | "FieldsV1" | "RawExtension", true) => Value::Null,
            ("Time", _) => json!(second),
            ("MicroTime", _) => json!(format!(
                "{}.{:06}Z",
                second.strftime("%FT%T"),
                self.rng.u32(..1_000_000)
            )),
            ("FieldsV1" | "RawExtension", _) => {
                json!({"f:spec": {".": {}}, "list": [1, null, "é"]})
            }
            ("Quantity" | "IntOrString", true) => json!(0),
            ("Quantity", _) => json!(self.rng.choice(["250m", "1.5Gi", "12e6", "-3"])),
            ("IntOrString", _) if self.rng.bool() => json!(self.rng.i32(..)),
            ("IntOrString", _) => json!(self.text()),
            _ => self.make(&self.schemas[name]),
        }
    }

    fn is(&mut self, filling: Filling) -> bool {
        self.filling == filling || self.filling == Filling::Mixed && self.rng.u8(..4) == 0
    }

    fn count(&mut self) -> usize {
        match self.filling {
            Filling::Mixed => self.rng.usize(..3),
            _ => 1,
        }
    }

    fn text(&mut self) -> String {
        let awkward = self
            .rng
            .choice(["", "", "\"\\", "<&>", "é\u{2028}🙂", "\n\u{1}"])
            .unwrap();
        format!("{}{awkward}", self.rng.u16(..))
    }
}
