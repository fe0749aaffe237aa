//! The small file that says which database is current, whose it is, and how far it has come.

use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::error::Error;
use crate::state_file;

/// The version of the manifest and of every record.
const FORMAT: u32 = 1;

/// The node and cluster that a store belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    node_name: String,
    authority_keys: Vec<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    pub(super) owner: Owner,
    /// Names the database's folder.
    pub(super) database: u64,
    /// The number of writes that are known to be on disk. A database with fewer has rolled back.
    pub(super) generation: u64,
    /// Starts whose process ended while it read the database.
    pub(super) unfinished_loads: u32,
}

impl Owner {
    pub(crate) fn new(node_name: &str, cluster_ca: &[CertificateDer<'_>]) -> Self {
        let key_of = |der| {
            Some(Digest::of(
                x509_parser::parse_x509_certificate(der)
                    .ok()?
                    .1
                    .public_key()
                    .raw,
            ))
        };
        Self {
            node_name: node_name.to_owned(),
            authority_keys: cluster_ca.iter().filter_map(|der| key_of(der)).collect(),
        }
    }

    /// One shared key is enough, so that a cluster may rotate its authority.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.node_name == other.node_name
            && self
                .authority_keys
                .iter()
                .any(|key| other.authority_keys.contains(key))
    }
}

impl Manifest {
    /// For a database that is yet to be made.
    pub(super) fn new(owner: Owner) -> Self {
        Self {
            owner,
            database: fastrand::u64(..),
            generation: 0,
            unfinished_loads: 0,
        }
    }

    pub(super) fn path(folder: &Path) -> PathBuf {
        folder.join("manifest")
    }

    pub(super) fn load(folder: &Path) -> Result<Option<Self>, Error> {
        Ok(state_file::load(&Self::path(folder), FORMAT)?)
    }

    pub(super) fn store(&self, folder: &Path) -> Result<(), Error> {
        Ok(state_file::store(&Self::path(folder), FORMAT, self)?)
    }

    pub(super) fn database_path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("db-{:016x}", self.database))
    }
}
