//! The errors of the CNI specification.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    IncompatibleVersion = 1,
    UnsupportedField = 2,
    UnknownContainer = 3,
    Environment = 4,
    Io = 5,
    Undecodable = 6,
    InvalidConfiguration = 7,
    TryAgainLater = 11,
    Unavailable = 50,
    /// Codes from 100 up are a plugin's own.
    Mismatch = 100,
}

#[derive(Debug)]
pub struct Failure {
    code: Code,
    message: String,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            code: self,
            message: message.into(),
        }
    }
}

impl Failure {
    pub fn to_json(&self, version: &str) -> Value {
        let message = match self.code {
            Code::TryAgainLater => format!("try again later: {}", self.message),
            _ => self.message.clone(),
        };
        json!({"cniVersion": version, "code": self.code as u8, "msg": message})
    }
}
