//! Where the cache's key comes from.

use std::path::{Path, PathBuf};

use ring::rand::SystemRandom;

use super::seal::Sealer;
use crate::config::Error;
use crate::state_file;

/// The name to give systemd's `LoadCredential` or `LoadCredentialEncrypted`.
const CREDENTIAL: &str = "holdfast-cache-key";
const MIN_SECRET_LENGTH: usize = 16;
const FORMAT: u32 = 1;

/// The configured file, else the systemd credential, else a secret of the hub's own.
pub(crate) struct KeyLocation {
    given: Option<PathBuf>,
    own: PathBuf,
}

impl KeyLocation {
    pub(crate) fn new(key_file: Option<&Path>, state_dir: &Path) -> Self {
        let credential = std::env::var_os("CREDENTIALS_DIRECTORY")
            .map(|folder| PathBuf::from(folder).join(CREDENTIAL));
        Self {
            given: (key_file.map(Path::to_owned)).or(credential.filter(|file| file.exists())),
            own: state_dir.join("cache.key"),
        }
    }

    pub(super) fn sealer(&self) -> Result<Sealer, Error> {
        let secret = match &self.given {
            Some(file) => given_secret(file)?,
            None => own_secret(&self.own)?.to_vec(),
        };
        let file = self.given.as_ref().unwrap_or(&self.own);
        Sealer::new(&secret)
            .ok_or_else(|| Error::new(file, "no key can be derived from it; replace it"))
    }
}

fn given_secret(file: &Path) -> Result<Vec<u8>, Error> {
    let remedy = "make one with `head -c 32 /dev/urandom`";
    match crate::small_file::read(file) {
        Ok(secret) if secret.len() >= MIN_SECRET_LENGTH => Ok(secret),
        Ok(_) => Err(Error::new(
            file,
            format!("the cache's key is shorter than {MIN_SECRET_LENGTH} bytes; {remedy}"),
        )),
        Err(cause) => Err(Error::new(
            file,
            format!("cannot read the cache's key: {cause}; {remedy}"),
        )),
    }
}

fn own_secret(file: &Path) -> Result<[u8; 32], Error> {
    if let Ok(Some(secret)) = state_file::load(file, FORMAT) {
        return Ok(secret);
    }
    let random = ring::rand::generate(&SystemRandom::new());
    let secret: [u8; 32] = random
        .map_err(|_| {
            Error::new(
                file,
                "the system gives no random numbers; set cache.keyFile",
            )
        })?
        .expose();
    if let Err(cause) = state_file::store(file, FORMAT, &secret) {
        tracing::warn!(%cause, "the cache's key is not saved, so the cache ends with this process; mend the disk and restart the hub");
    }
    Ok(secret)
}
