//! The cache as keys and values, which is all that the store knows of it, and their form on disk.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sled::IVec;

use super::digest::Digest;
use super::packed::{Label, Packed};
use super::seal::Sealer;

/// The field of a row that holds its body.
const BODY: &str = "body";

/// The first byte of a key. A kind sorts after the kinds that it refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Object = 1,
    View = 2,
    Member = 3,
    Document = 4,
    Token = 5,
    Grant = 6,
    Event = 7,
}

/// A kind and an id. It is saved in the clear.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(super) Vec<u8>);

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// A member's, which is saved in the clear.
    Plain(IVec),
    /// An object's.
    Packed(Packed),
    /// Any other's: JSON, and the body of a document or event.
    Row(Vec<u8>, Option<Packed>),
}

pub(crate) type Records = Vec<(Key, Value)>;
/// `None` removes a record.
pub(crate) type Changes = Vec<(Key, Option<Value>)>;

/// What the store saves. Each method may take long, and is called on a thread of the store's.
pub(crate) trait Contents: Send + Sync + 'static {
    /// Takes in records from the disk, in key order, beneath whatever it holds already. If any
    /// makes no sense it takes none, and returns `None`.
    fn adopt(&self, records: Records) -> Option<()>;

    /// What has changed since the last take. Applied as one, it leaves the records consistent.
    fn take_changes(&self) -> Changes;

    /// All records, some perhaps twice. This counts as a take.
    fn take_everything(&self) -> Records;

    /// Counts as changed what is otherwise not worth a write, as before a stop or an outage.
    fn save_positions(&self);

    /// Quick, and called from anywhere.
    fn size(&self) -> Size;
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub(crate) views: usize,
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
    /// When the API server last confirmed any of it.
    pub(crate) confirmed: Option<Timestamp>,
}

impl Key {
    pub(crate) fn new(kind: Kind, id: &[&[u8]]) -> Self {
        let mut key = Vec::with_capacity(1 + id.iter().map(|part| part.len()).sum::<usize>());
        key.push(kind as u8);
        id.iter().for_each(|part| key.extend_from_slice(part));
        Self(key)
    }

    pub(crate) fn kind(&self) -> Option<Kind> {
        use Kind::*;
        let kinds = [Object, View, Member, Document, Token, Grant, Event];
        (kinds.into_iter()).find(|kind| self.0.first() == Some(&(*kind as u8)))
    }

    pub(crate) fn id(&self) -> &[u8] {
        self.0.get(1..).unwrap_or_default()
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        Some(Digest(self.id().try_into().ok()?))
    }
}

impl Value {
    pub(crate) fn row(fields: &impl Serialize, body: Option<Packed>) -> Self {
        Self::Row(serde_json::to_vec(fields).unwrap_or_default(), body)
    }

    pub(crate) fn into_row<T: DeserializeOwned>(self) -> Option<(T, Option<Packed>)> {
        let Self::Row(json, body) = self else {
            return None;
        };
        Some((serde_json::from_slice(&json).ok()?, body))
    }

    pub(super) fn seal(self, key: &Key, sealer: &Sealer) -> Option<IVec> {
        match self {
            Self::Plain(bytes) => Some(bytes),
            Self::Packed(packed) => packed.for_disk(sealer),
            Self::Row(json, None) => sealer.seal(&key.0, &json),
            Self::Row(json, Some(body)) => {
                let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&json).ok()?;
                fields.insert(BODY.into(), STANDARD.encode(body.for_disk(sealer)?).into());
                sealer.seal(&key.0, &serde_json::to_vec(&fields).ok()?)
            }
        }
    }

    /// `None` unless it is as it was sealed.
    pub(super) fn unseal(key: &Key, bytes: IVec, sealer: &Sealer) -> Option<Self> {
        let label = match key.kind()? {
            Kind::Member => return Some(Self::Plain(bytes)),
            Kind::View | Kind::Token | Kind::Grant => {
                return Some(Self::Row(sealer.open(&key.0, &bytes)?, None));
            }
            Kind::Object => {
                return Packed::from_disk(sealer, Label::Id(key.digest()?), bytes)
                    .map(Self::Packed);
            }
            Kind::Document => Label::Id(key.digest()?),
            Kind::Event => Label::Event,
        };
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_slice(&sealer.open(&key.0, &bytes)?).ok()?;
        let body = STANDARD.decode(fields.remove(BODY)?.as_str()?).ok()?;
        let body = Packed::from_disk(sealer, label, body.into())?;
        Some(Self::row(&fields, Some(body)))
    }
}
