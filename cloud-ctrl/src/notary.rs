//! Signs eviction notices, with a certificate from the cluster's CA that no node can get.
//!
//! The key lives in memory, and is made when the first notice is due.

use std::time::Duration;

use holdfast_proto::evictions::{EvictionNotice, Statement};
use holdfast_proto::names::{IDENTITY_SIGNER, NOTARY_USER};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestSpec,
};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SigningKey};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::error::{Failure, cause};
use crate::signer::Authority;

const SIGNING_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(500);
/// The least that Kubernetes allows. Hubs ignore expiry, and the API server is never shown it.
const LIFETIME_SECONDS: i32 = 600;

pub struct Notary {
    client: Client,
    /// The namespace of the controller's own authority, if hubs trust that one.
    pub own_authority: Option<String>,
    applying: JoinSet<Seal>,
    seal: Option<Seal>,
}

struct Seal {
    key: KeyPair,
    chain: String,
}

impl Notary {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            own_authority: None,
            applying: JoinSet::new(),
            seal: None,
        }
    }

    /// `None` until the certificate has come, which the first call asks for.
    pub fn sign(&mut self, statement: &Statement) -> Option<EvictionNotice> {
        if let Some(applied) = self.applying.try_join_next() {
            self.seal = applied.ok();
        }
        if self.seal.is_none() && self.applying.is_empty() {
            self.applying
                .spawn(obtain(self.client.clone(), self.own_authority.clone()));
        }
        let (seal, statement) = (self.seal.as_ref()?, json!(statement).to_string());
        Some(EvictionNotice {
            signature: ByteString(seal.key.sign(statement.as_bytes()).ok()?),
            certificate: seal.chain.clone(),
            statement,
        })
    }
}

async fn obtain(client: Client, own_authority: Option<String>) -> Seal {
    loop {
        let attempt = timeout(SIGNING_TIMEOUT, apply(&client, own_authority.as_deref())).await;
        match attempt.unwrap_or_else(|late| Err(late.into())) {
            Ok(seal) => return seal,
            Err(error) => tracing::warn!(
                "cannot get the certificate that signs eviction notices: {}; trying again",
                cause(error.as_ref())
            ),
        }
        sleep(SIGNING_TIMEOUT).await;
    }
}

async fn apply(client: &Client, own_authority: Option<&str>) -> Result<Seal, Failure> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    if let Some(namespace) = own_authority {
        let chain = Authority::open(client, namespace)
            .await?
            .sign(NOTARY_USER, None, &key)?;
        return Ok(Seal { key, chain });
    }
    let requests = Api::<CertificateSigningRequest>::all(client.clone());
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, NOTARY_USER);
    let request = CertificateSigningRequest {
        metadata: ObjectMeta {
            generate_name: Some("holdfast-notary-".into()),
            ..ObjectMeta::default()
        },
        spec: CertificateSigningRequestSpec {
            request: ByteString(params.serialize_request(&key)?.pem()?.into_bytes()),
            signer_name: IDENTITY_SIGNER.into(),
            usages: Some(vec!["digital signature".into(), "client auth".into()]),
            expiration_seconds: Some(LIFETIME_SECONDS),
            ..CertificateSigningRequestSpec::default()
        },
        status: None,
    };
    let filed = requests.create(&PostParams::default(), &request).await?;
    let condition = json!({"type": "Approved", "status": "True", "reason": "HoldfastNotary"});
    // The UID keeps the approval from a request that somebody has put in this one's place.
    let approval = json!({"metadata": {"uid": filed.uid()}, "status": {"conditions": [condition]}});
    let (name, params) = (filed.name_any(), PatchParams::default());
    (requests.patch_approval(&name, &params, &Patch::Merge(approval))).await?;
    loop {
        sleep(POLL).await;
        if let Some(chain) = requests
            .get(&name)
            .await?
            .status
            .and_then(|it| it.certificate)
        {
            let chain = String::from_utf8(chain.0)?;
            return Ok(Seal { key, chain });
        }
    }
}
