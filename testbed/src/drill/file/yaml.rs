//! The YAML around a drill's sentences.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;

use super::{Mistake, at, suggest};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: u32,
    pub summary: Option<String>,
    pub topology: Topology,
    #[serde(default)]
    pub workload: Workload,
    pub steps: Vec<Spanned<String>>,
    pub expect: Spanned<Vec<Spanned<String>>>,
    #[serde(default)]
    pub targets: Vec<Spanned<String>>,
}

type Names = Vec<Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Topology {
    pub nodes: Spanned<usize>,
    #[serde(default)]
    pub real: Names,
    pub pools: Option<Spanned<BTreeMap<String, Spanned<Names>>>>,
    #[serde(default = "switched_on")]
    pub holdfast: bool,
    pub newcomers: Option<Newcomers>,
    #[serde(default)]
    pub release: bool,
}

/// Makes the nodes that `add` starts real, with these merge patches.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(in crate::drill) struct Newcomers {
    pub kubelet_config: serde_json::Value,
    pub cni_config: serde_json::Value,
}

fn switched_on() -> bool {
    true
}

/// A Deployment behind a Service, spread evenly over the nodes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(in crate::drill) struct Workload {
    pub pods_per_node: NonZeroU8,
    pub toleration_seconds: Option<u32>,
    /// More objects for the drill's namespace.
    pub manifests: Vec<serde_json::Value>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            pods_per_node: NonZeroU8::MIN,
            toleration_seconds: None,
            manifests: Vec::new(),
        }
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<File, Mistake> {
    // A later version's file is refused for its version, not for a key that this one lacks.
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<Spanned<u32>>,
    }

    let text = decode(bytes)?;
    match deserialize::<Option<Versioned>>(&text)?.and_then(|file| file.version) {
        Some(version) if version.value == VERSION => deserialize(&text),
        Some(version) => Err(at(&version)(format!(
            "this program reads drills of version {VERSION}, not {}; use a holdfast-testbed that matches",
            version.value
        ))),
        None => Err(Mistake {
            line: 1,
            message: format!("the drill has no version; begin it with `version: {VERSION}`"),
        }),
    }
}

/// UTF-8, or the UTF-16 that Windows editors write.
fn decode(bytes: &[u8]) -> Result<String, Mistake> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(rest.as_chunks().0.iter().map(|pair| unit(*pair)))
            .map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    };
    let text: String = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " ");
    match (1..)
        .zip(text.lines())
        .find(|(_, line)| line.contains([char::REPLACEMENT_CHARACTER, '\0']))
    {
        Some((line, _)) => Err(Mistake {
            line,
            message: "this is not UTF-8 text; save the file as UTF-8".to_owned(),
        }),
        None => Ok(text),
    }
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    serde_saphyr::from_str(text).map_err(|error| {
        let line = error
            .location()
            .map_or(1, |location| location.line().max(1));
        let message = match error.without_snippet() {
            serde_saphyr::Error::SerdeUnknownField {
                field, expected, ..
            } => {
                format!(
                    "unknown key `{field}`; {}",
                    suggest(field, expected.iter().copied())
                )
            }
            serde_saphyr::Error::SerdeMissingField { field, .. } => {
                format!("the key `{field}` is missing; add it")
            }
            other => {
                let text = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let cause = text.split(" at line ").next().unwrap_or_default();
                format!("{cause}; compare with `holdfast-testbed drill --show node-partition`")
            }
        };
        Mistake { line, message }
    })
}
