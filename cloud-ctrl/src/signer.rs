//! Signs hubs' certificates where the cluster signs none that they can use.
//!
//! The API server does not know this authority. So each node may impersonate its own hub, which
//! gives it the rights that it could have had by asking for that hub's certificate.

use std::convert::Infallible;
use std::time::Duration;

use holdfast_proto::names::{
    HUB_USER_PREFIX, HUBS_GROUP, NODE_USER_PREFIX, OWN_AUTHORITY, OWN_SIGNER,
};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use serde_json::json;

use crate::election::Leadership;
use crate::error::{Failure, cause};
use crate::upkeep::{delete, keep_up, or_absent};
use crate::view::signing_request::review;

const SECRET: &str = "holdfast-hub-authority";
const LABEL: (&str, &str) = ("app.kubernetes.io/component", "holdfast-hub-identity");
const ROUND: Duration = Duration::from_secs(2);
const LIFETIME: Duration = Duration::from_hours(365 * 24);
/// So that a thousand sites that ask at once fit in rounds.
const MOST_IN_A_ROUND: usize = 20;

/// Who signs hubs' certificates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Signer {
    /// Kubernetes' signer of client certificates
    #[default]
    Cluster,
    /// The controller, with an authority of its own
    Holdfast,
}

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Makes it if there is none. Of two that are made at once, the API server takes one.
    pub async fn open(client: &Client, namespace: &str) -> Result<Self, Failure> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        let secret = match secrets.get_opt(SECRET).await? {
            Some(secret) => secret,
            None => {
                secrets
                    .create(&PostParams::default(), &Self::create()?)
                    .await?
            }
        };
        let text = |key: &str| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(key));
            let text = bytes.and_then(|bytes| String::from_utf8(bytes.0.clone()).ok());
            text.ok_or_else(|| format!("the Secret {SECRET} has no {key}"))
        };
        let certificate = text("tls.crt")?;
        let issuer = Issuer::from_ca_cert_pem(&certificate, KeyPair::from_pem(&text("tls.key")?)?)?;
        Ok(Self {
            certificate,
            issuer,
        })
    }

    fn create() -> Result<Secret, Failure> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::default();
        (params.distinguished_name).push(DnType::CommonName, OWN_AUTHORITY);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(serde_json::from_value(json!({
            "metadata": {"name": SECRET, "annotations": {"holdfast.dev/format": "1"}},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": params.self_signed(&key)?.pem(), "tls.key": key.serialize_pem()},
        }))?)
    }

    /// A client's certificate, and then the authority's own.
    pub fn sign(
        &self,
        user: &str,
        group: Option<&str>,
        key: &impl PublicKeyData,
    ) -> Result<String, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        if let Some(group) = group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_before = time::OffsetDateTime::now_utc();
        params.not_after = params.not_before + LIFETIME;
        Ok(params.signed_by(key, &self.issuer)?.pem() + &self.certificate)
    }
}

pub async fn run(client: Client, namespace: String, leadership: Leadership) -> Infallible {
    let requests = Api::<CertificateSigningRequest>::all(client.clone());
    let own = ListParams::default()
        .fields(&format!("spec.signerName={OWN_SIGNER}"))
        .match_any();
    let round = async || -> Result<(), Failure> {
        let mut waiting = requests.list(&own).await?.items;
        waiting.retain(is_approved_and_unsigned);
        fastrand::shuffle(&mut waiting);
        let mut outcome = Ok(());
        for request in waiting.iter().take(MOST_IN_A_ROUND) {
            // One that fails holds up no other.
            outcome = issue(&client, &namespace, request).await.and(outcome);
        }
        outcome
    };
    keep_up("hubs' certificates", ROUND, leadership, round).await
}

fn is_approved_and_unsigned(request: &CertificateSigningRequest) -> bool {
    request.status.as_ref().is_some_and(|status| {
        let mut conditions = status.conditions.iter().flatten();
        status.certificate.is_none() && conditions.any(|it| it.type_ == "Approved")
    })
}

/// Reviews it again, since anybody with the right may have approved it.
async fn issue(
    client: &Client,
    namespace: &str,
    request: &CertificateSigningRequest,
) -> Result<(), Failure> {
    let Ok(node) = review(&request.spec) else {
        return Ok(());
    };
    let Some(object) = Api::<Node>::all(client.clone())
        .get_metadata_opt(&node)
        .await?
    else {
        return Ok(());
    };
    let (hub, params) = (
        format!("{HUB_USER_PREFIX}{node}"),
        PatchParams::apply("holdfast-ctrl").force(),
    );
    let (rbac, owner) = (
        "rbac.authorization.k8s.io",
        json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": object.uid()}),
    );
    let metadata = json!({"name": hub, "labels": {LABEL.0: LABEL.1}, "ownerReferences": [owner]});
    let rule = |resource, name| json!({"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": ["impersonate"]});
    let role = json!({
        "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": metadata,
        "rules": [rule("users", hub.as_str()), rule("groups", HUBS_GROUP)],
    });
    let binding = json!({
        "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": hub},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": format!("{NODE_USER_PREFIX}{node}")}],
    });
    Api::<ClusterRole>::all(client.clone())
        .patch(&hub, &params, &Patch::Apply(role))
        .await?;
    Api::<ClusterRoleBinding>::all(client.clone())
        .patch(&hub, &params, &Patch::Apply(binding))
        .await?;

    let key = CertificateSigningRequestParams::from_pem(str::from_utf8(&request.spec.request.0)?)?
        .public_key;
    let chain = Authority::open(client, namespace)
        .await?
        .sign(&hub, Some(HUBS_GROUP), &key)?;
    let signed = json!({"metadata": {"uid": request.uid()}, "status": {"certificate": ByteString(chain.into())}});
    let requests = Api::<CertificateSigningRequest>::all(client.clone());
    requests
        .patch_status(
            &request.name_any(),
            &PatchParams::default(),
            &Patch::Merge(signed),
        )
        .await?;
    Ok(())
}

pub async fn remove(client: &Client, namespace: &str) -> Result<(), String> {
    let (how, own) = (
        DeleteParams::default(),
        ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1)),
    );
    let bindings = Api::<ClusterRoleBinding>::all(client.clone())
        .delete_collection(&how, &own)
        .await;
    let roles = Api::<ClusterRole>::all(client.clone())
        .delete_collection(&how, &own)
        .await;
    let secret = delete(Api::<Secret>::namespaced(client.clone(), namespace), SECRET).await;
    let all = or_absent(bindings.map(drop))
        .and(or_absent(roles.map(drop)))
        .and(secret);
    all.map_err(|error| cause(&error))
}
