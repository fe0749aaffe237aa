//! Media types: what a client accepts, and what a response is.

use serde::{Deserialize, Serialize};

/// How objects are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Encoding {
    /// `application/json`
    Json,
    /// `application/vnd.kubernetes.protobuf`
    Protobuf,
}

/// What stands for each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Form {
    /// The object itself.
    Whole,
    /// A `PartialObjectMetadata`.
    Metadata,
    /// A table's row.
    Table,
    /// Aggregated discovery, version 2.
    Discovery,
}

/// A media type that the hub can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Representation {
    /// How objects are written.
    pub encoding: Encoding,
    /// What stands for each object.
    pub form: Form,
}

impl Encoding {
    /// The one that this is not.
    pub fn other(self) -> Self {
        match self {
            Self::Json => Self::Protobuf,
            Self::Protobuf => Self::Json,
        }
    }

    /// The `Content-Type` of a body.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    /// The `Content-Type` of a watch.
    pub fn stream_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf;stream=watch",
        }
    }
}

impl Representation {
    /// Whole objects in JSON.
    pub const JSON: Self = Self {
        encoding: Encoding::Json,
        form: Form::Whole,
    };

    /// Whole objects in either encoding, protobuf first.
    pub const EITHER: [Self; 2] = [Self::whole(Encoding::Protobuf), Self::JSON];

    /// Whole objects in `encoding`.
    pub const fn whole(encoding: Encoding) -> Self {
        Self {
            encoding,
            form: Form::Whole,
        }
    }

    /// Reads a `Content-Type`, or one entry of an `Accept`.
    pub fn parse(media_type: &str) -> Option<Self> {
        let encoding = match media_type.split(';').next()?.trim() {
            "application/json" | "application/*" | "*/*" | "" => Encoding::Json,
            "application/vnd.kubernetes.protobuf" => Encoding::Protobuf,
            _ => return None,
        };
        let form = match (parameter(media_type, "as"), parameter(media_type, "v")) {
            (None, _) => Form::Whole,
            (Some("PartialObjectMetadata" | "PartialObjectMetadataList"), Some("v1")) => {
                Form::Metadata
            }
            (Some("Table"), Some("v1")) => Form::Table,
            (Some("APIGroupDiscoveryList"), Some("v2")) => Form::Discovery,
            _ => return None,
        };
        Some(Self { encoding, form })
    }

    /// The `Accept` that asks for this and nothing else, for a list or else for objects one by one.
    pub fn accept(self, list: bool) -> String {
        let conversion = match self.form {
            Form::Whole => "",
            Form::Metadata if list => ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
            Form::Metadata => ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            Form::Table => ";as=Table;g=meta.k8s.io;v=v1",
            Form::Discovery => ";as=APIGroupDiscoveryList;g=apidiscovery.k8s.io;v=v2",
        };
        format!("{}{conversion}", self.encoding.media_type())
    }

    /// Reads an `Accept`, best first.
    pub fn accepted(header: &str) -> Vec<Self> {
        let mut weighted: Vec<(f32, Self)> = header
            .split(',')
            .filter_map(|entry| {
                let weight = parameter(entry, "q").map_or(Some(1.0), |q| q.parse().ok())?;
                Some((weight, Self::parse(entry)?)).filter(|_| weight > 0.0)
            })
            .collect();
        weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
        weighted
            .into_iter()
            .map(|(_, representation)| representation)
            .collect()
    }
}

fn parameter<'a>(media_type: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = media_type
        .split(';')
        .skip(1)
        .filter_map(|pair| pair.split_once('='));
    pairs
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}
