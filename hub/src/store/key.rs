//! Where the cache's key comes from.

use std::path::{Path, PathBuf};

use ring::rand::SystemRandom;

use super::digest::Digest;
use super::error::Error;
use super::folder;
use super::seal::Sealer;
use crate::{config, small_file, state_file};

/// The name to give systemd's `LoadCredential` or `LoadCredentialEncrypted`.
const CREDENTIAL: &str = "holdfast-cache-key";
const OWN: &str = "cache.key";
const MIN_SECRET_LENGTH: usize = 16;
const FORMAT: u32 = 1;

/// The configured file, else the systemd credential, else a secret of the hub's own.
#[derive(Clone)]
pub(crate) struct KeyLocation {
    given: Option<PathBuf>,
    own: PathBuf,
    /// The hub's own secret if it turns out to have none; `None` without random numbers.
    fresh: Option<[u8; 32]>,
}

impl KeyLocation {
    pub(crate) fn new(key_file: Option<&Path>, state_dir: &Path) -> Self {
        let credential = std::env::var_os("CREDENTIALS_DIRECTORY")
            .map(|folder| PathBuf::from(folder).join(CREDENTIAL))
            .filter(|file| file.try_exists().unwrap_or(true));
        let fresh = ring::rand::generate(&SystemRandom::new());
        Self {
            given: key_file.map(Path::to_owned).or(credential),
            own: state_dir.join(OWN),
            fresh: fresh.ok().map(|random| random.expose()),
        }
    }

    /// The same, with any secret of the hub's own in another folder.
    pub(super) fn in_folder(&self, folder: &Path) -> Self {
        Self {
            own: folder.join(OWN),
            ..self.clone()
        }
    }

    /// What seals until the hub's own secret has been read.
    pub(super) fn first_sealer(&self) -> Result<Sealer, config::Error> {
        match &self.given {
            Some(file) => given(file),
            None => (self.fresh.and_then(|fresh| Sealer::new(&fresh))).ok_or_else(|| {
                let problem = "the system gives no random numbers; set cache.keyFile";
                config::Error::new(&self.own, problem)
            }),
        }
    }

    /// `None` if the hub has made no secret yet.
    pub(super) fn read(&self) -> Result<Option<Sealer>, Error> {
        if let Some(file) = &self.given {
            return given(file).map(Some).map_err(unusable);
        }
        let secret = state_file::load::<[u8; 32]>(&self.own, FORMAT).map_err(unusable)?;
        Ok(secret.and_then(|secret| Sealer::new(&secret)))
    }

    pub(super) fn read_or_make(&self) -> Result<Sealer, Error> {
        if let Some(sealer) = self.read()? {
            return Ok(sealer);
        }
        let sealer = self.first_sealer().map_err(unusable)?;
        state_file::store(&self.own, FORMAT, &self.fresh)?;
        Ok(sealer)
    }

    /// A key that was given is the operator's to mend.
    pub(super) fn set_aside_if_unreadable(&self) -> Result<(), Error> {
        if self.given.is_none() && self.read().is_err() {
            let aside = self.own.with_added_extension("damaged");
            folder::remove(&aside)?;
            std::fs::rename(&self.own, aside)?;
        }
        Ok(())
    }

    /// Changes with the key.
    pub(super) fn fingerprint(&self) -> Option<Digest> {
        Some(self.read().ok()??.id())
    }
}

fn given(file: &Path) -> Result<Sealer, config::Error> {
    let refuse = |problem: String| {
        let remedy = "make one with `head -c 32 /dev/urandom`";
        config::Error::new(file, format!("{problem}; {remedy}"))
    };
    let secret = small_file::read(file)
        .map_err(|cause| refuse(format!("cannot read the cache's key: {cause}")))?;
    if secret.len() < MIN_SECRET_LENGTH {
        return Err(refuse(format!(
            "the cache's key is shorter than {MIN_SECRET_LENGTH} bytes"
        )));
    }
    Sealer::new(&secret).ok_or_else(|| refuse("no key can be derived from it".into()))
}

fn unusable(cause: impl ToString) -> Error {
    Error::Key(cause.to_string())
}
