//! Lets time pass for one node. Go programs cannot be given a wrong clock, so its files are aged.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Cluster;
use crate::{Process, folder};

impl Cluster {
    /// Moves the dates of a switched-off node's certificates back. Until its uplink is healed, its
    /// hub's clock is as far ahead, so that the cache and its tokens are as old.
    pub async fn age(&self, node: &str, by: Duration) -> Result<()> {
        ensure!(
            !self.host(node).await?.powered,
            "{node} holds its certificates in memory; power it off first"
        );
        let disk = self.disk(node);
        if let Ok(current) = disk.credentials().read_link() {
            // The link names the file as the node sees it.
            let name = current.file_name().context("a link to no file")?;
            self.age_pem_file(&disk.credentials().with_file_name(name), by)?;
        } else if disk.credentials().exists() {
            self.age_pem_file(&disk.credentials(), by)?;
        }
        let certificates = self.hub_state_dir(node).join("certificates");
        for name in ["identity", "serving"] {
            self.age_state_file(&certificates.join(name), by)
                .with_context(|| format!("cannot age the {name} certificate of {node}'s hub"))?;
        }
        let mut record = disk.load()?;
        record.aged_seconds += by.as_secs().cast_signed();
        disk.save(&record)
    }

    /// The cloud's clock has not moved, and the hub must agree with it on new certificates.
    pub(super) async fn end_aging(&self, node: &str) -> Result<()> {
        let mut record = self.disk(node).load()?;
        if std::mem::take(&mut record.aged_seconds) != 0 {
            self.disk(node).save(&record)?;
            self.reconfigure(node, &[Process::Hub]).await?;
        }
        Ok(())
    }

    fn age_pem_file(&self, path: &Path, by: Duration) -> Result<()> {
        folder::write(path, self.aged(&fs::read_to_string(path)?, by)?)
    }

    fn age_state_file(&self, path: &Path, by: Duration) -> Result<()> {
        let text = fs::read_to_string(path)?;
        let (header, body) = text.split_once('\n').context("it has no header")?;
        let (format, _checksum) = header.rsplit_once(' ').context("it has no checksum")?;
        let mut stored: Value = serde_json::from_str(body)?;
        let chain = stored["chain"].as_str().context("it has no chain")?;
        stored["chain"] = self.aged(chain, by)?.into();
        let body = stored.to_string();
        let checksum = crc32fast::hash(body.as_bytes());
        folder::write(path, format!("{format} {checksum:08x}\n{body}"))
    }

    /// The same blocks, with the first signed again by whichever authority signed it.
    fn aged(&self, text: &str, by: Duration) -> Result<String> {
        let mut blocks = pem::parse_many(text)?;
        let leaf = blocks.first_mut().context("there is no certificate")?;
        let mut authorities = [&self.0.authority, &self.0.client_authority].into_iter();
        let aged = authorities.find_map(|it| it.backdate(leaf.contents(), by).transpose());
        *leaf = pem::parse(aged.context("the cluster's CA did not sign it")??)?;
        Ok(pem::encode_many(&blocks))
    }
}
