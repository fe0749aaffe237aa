//! How kubelets prove who they are, where that is not by a certificate.

use std::path::Path;

use anyhow::Result;
use holdfast_proto::names::{NODE_USER_PREFIX, NODES_GROUP};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{Cluster, Login};
use crate::addresses::API_ADDRESSES;
use crate::folder;

/// The API server reads its file of tokens once, so the nodes must be known ahead.
const NODES_WITH_TOKENS: u8 = 250;

impl Cluster {
    fn token_of(&self, node: &str) -> String {
        hex::encode(digest(
            &SHA256,
            format!("{}{node}", self.ca_pem()).as_bytes(),
        ))
    }

    /// The API server's file, with a token for each of `edge-1` to `edge-250`.
    pub(super) fn node_tokens(&self) -> String {
        let nodes = (1..=NODES_WITH_TOKENS).map(|number| format!("edge-{number}"));
        let line = |node: String| {
            let token = self.token_of(&node);
            format!("{token},{NODE_USER_PREFIX}{node},{node},{NODES_GROUP}\n")
        };
        nodes.map(line).collect()
    }

    /// A kubeconfig's user. Its plugin is written to `folder`, which the node sees as `seen_as`.
    /// Like a cloud's own, the plugin fails without an uplink, and its tokens are short-lived.
    pub(super) fn kubelet_user(&self, node: &str, folder: &Path, seen_as: &Path) -> Result<Value> {
        let (token, cloud) = (self.token_of(node), API_ADDRESSES[0]);
        if self.0.traits.login == Login::Token {
            return Ok(json!({"token": token}));
        }
        let version = "client.authentication.k8s.io/v1";
        let credential = json!({
            "apiVersion": version, "kind": "ExecCredential",
            "status": {"token": "$TOKEN", "expirationTimestamp": "$expires"},
        });
        let plugin = format!(
            "#!/bin/sh -e\n\
             curl --silent --show-error --insecure --max-time 3 --output /dev/null https://{cloud}/livez\n\
             expires=$(date --utc --date \"$1\" +%FT%TZ)\n\
             cat <<END\n{credential}\nEND\n"
        );
        folder::write_program(&folder.join("get-token"), &plugin)?;
        Ok(json!({"exec": {
            "apiVersion": version, "interactiveMode": "Never",
            "command": seen_as.join("get-token"), "args": ["30 seconds"],
            "env": [{"name": "TOKEN", "value": token}],
        }}))
    }
}
