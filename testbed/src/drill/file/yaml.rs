//! The YAML around a drill's sentences.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use holdfast_files::yaml::{self, or_default};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;

use super::{Mistake, at};
use crate::{Login, Signing};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: u32,
    pub summary: Option<String>,
    pub topology: Topology,
    #[serde(default, deserialize_with = "or_default")]
    pub workload: Workload,
    pub steps: Vec<Spanned<String>>,
    pub expect: Spanned<Vec<Spanned<String>>>,
    #[serde(default, deserialize_with = "or_default")]
    pub targets: Vec<Spanned<String>>,
}

type Names = Vec<Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Topology {
    pub nodes: Spanned<usize>,
    #[serde(default, deserialize_with = "or_default")]
    pub real: Names,
    pub pools: Option<Spanned<BTreeMap<String, Spanned<Names>>>>,
    #[serde(default = "switched_on")]
    pub holdfast: bool,
    pub newcomers: Option<Newcomers>,
    #[serde(default, deserialize_with = "or_default")]
    pub patches: Newcomers,
    pub kubeadm: Option<Spanned<bool>>,
    #[serde(default, deserialize_with = "or_default")]
    pub login: Login,
    #[serde(default, deserialize_with = "or_default")]
    pub signing: Signing,
    #[serde(default, deserialize_with = "or_default")]
    pub release: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub registry: bool,
}

/// Merge patches for real nodes. As `newcomers`, it also makes the nodes that `add` starts real.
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
    #[serde(deserialize_with = "or_default")]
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

    let text = holdfast_files::text(bytes).map_err(|mistake| retold(mistake, ""))?;
    // Also between the words of a sentence.
    let text = text.replace('\u{a0}', " ");
    let file = match deserialize::<Versioned>(&text)?.and_then(|file| file.version) {
        Some(version) if version.value == VERSION => deserialize(&text)?,
        Some(version) => {
            return Err(at(&version)(format!(
                "this program reads drills of version {VERSION}, not {}; use a holdfast-testbed that matches",
                version.value
            )));
        }
        None => None,
    };
    file.ok_or_else(|| Mistake {
        line: 1,
        message: format!("the drill has no version; begin it with `version: {VERSION}`"),
    })
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Mistake> {
    yaml::parse(text).map_err(|mistake| {
        let example = match mistake.remedy.ends_with('?') {
            true => "",
            false => "; compare with `holdfast-testbed drill --show node-partition`",
        };
        retold(mistake, example)
    })
}

fn retold(mistake: holdfast_files::Mistake, more: &str) -> Mistake {
    Mistake {
        line: mistake.line,
        message: format!("{}; {}{more}", mistake.cause, mistake.remedy),
    }
}
