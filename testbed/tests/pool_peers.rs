//! Whom a real hub lets in at its peer port.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP, PEER_PORT};
use holdfast_proto::peer::peer_client::PeerClient;
use holdfast_proto::peer::{Answer, Call, RaftMessage};
use holdfast_testbed::{Cluster, Credentials, NodeSpec, Options, Process, wait};
use hyper_util::rt::TokioIo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const HOUR: Duration = Duration::from_secs(3600);

/// These tests are about what the hub accepts, so their own end accepts anything.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}

#[expect(deprecated, reason = "ring is the project's provider")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

async fn dial(cluster: &Cluster, node: &str, caller: &Credentials) -> Result<PeerClient<Channel>> {
    let mut config = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(std::sync::Arc::new(AnyServer))
        .with_client_auth_cert(
            vec![CertificateDer::from_pem_slice(
                caller.certificate_pem.as_bytes(),
            )?],
            PrivateKeyDer::from_pem_slice(caller.key_pem.as_bytes())?,
        )?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, PEER_PORT));
    let stream = cluster.connect(node, address).await?;
    let tls = TlsConnector::from(std::sync::Arc::new(config));
    let mut stream = Some(tls.connect(address.ip().into(), stream).await?);
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().map(TokioIo::new).context("closed"))
    });
    Ok(PeerClient::new(
        Endpoint::from_static("http://peer").connect_with_connector_lazy(once),
    ))
}

async fn roll_call(
    cluster: &Cluster,
    node: &str,
    caller: &Credentials,
) -> Result<Result<Answer, Status>> {
    let call = Call {
        nonce: 42,
        ..Call::default()
    };
    let reply = dial(cluster, node, caller).await?.roll_call(call).await;
    Ok(reply.map(tonic::Response::into_inner))
}

fn hub_of(cluster: &Cluster, node: &str, validity: Duration) -> Result<Credentials> {
    cluster.credentials(&format!("{HUB_USER_PREFIX}{node}"), &[HUBS_GROUP], validity)
}

/// The right name, from a cluster of its own.
fn foreign_hub_of(node: &str) -> Result<Credentials> {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let issuer = rcgen::Issuer::new(authority, rcgen::KeyPair::generate()?);
    let (mut params, key) = (
        rcgen::CertificateParams::default(),
        rcgen::KeyPair::generate()?,
    );
    params.distinguished_name.push(
        rcgen::DnType::CommonName,
        format!("{HUB_USER_PREFIX}{node}"),
    );
    params
        .distinguished_name
        .push(rcgen::DnType::OrganizationName, HUBS_GROUP);
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ClientAuth];
    Ok(Credentials {
        certificate_pem: params.signed_by(&key, &issuer)?.pem(),
        key_pem: key.serialize_pem(),
    })
}

async fn until_status(
    cluster: &Cluster,
    node: &str,
    what: &str,
    holds: impl Fn(&serde_json::Value) -> bool,
) -> Result<()> {
    wait::until(what, WAIT_TIMEOUT, || async {
        Ok(holds(&cluster.hub_status(node).await?["pool"]).then_some(()))
    })
    .await
}

#[tokio::test]
async fn only_members_of_the_pool_are_answered() -> Result<()> {
    let cluster = Cluster::start(Options::default()).await?;
    let nodes =
        [("a-1", "a"), ("a-2", "a"), ("b-1", "b")].map(|(node, site)| NodeSpec::new(node, site));
    cluster.add_nodes(&nodes).await?;
    until_status(&cluster, "a-1", "a leader", |pool| {
        pool["leader"].is_string() && pool["members"][1] == "a-2"
    })
    .await?;

    let member = hub_of(&cluster, "a-2", HOUR)?;
    assert_eq!(roll_call(&cluster, "a-1", &member).await??.nonce, 42);

    let other_pool = hub_of(&cluster, "b-1", HOUR)?;
    assert_eq!(
        roll_call(&cluster, "a-1", &other_pool)
            .await?
            .unwrap_err()
            .code(),
        Code::PermissionDenied
    );
    let step = dial(&cluster, "a-1", &other_pool)
        .await?
        .step(RaftMessage::default())
        .await;
    assert_eq!(step.unwrap_err().code(), Code::PermissionDenied);

    let no_hubs = [
        ("another cluster", foreign_hub_of("a-2")?),
        ("a kubelet", cluster.node_credentials("a-2", HOUR)?),
        (
            "another group",
            cluster.credentials("holdfast:hub:a-2", &["others"], HOUR)?,
        ),
    ];
    for (who, credentials) in no_hubs {
        let refusal = roll_call(&cluster, "a-1", &credentials).await?.unwrap_err();
        assert_ne!(
            refusal.code(),
            Code::PermissionDenied,
            "{who} got past the handshake"
        );
    }

    cluster.set_pool("a-2", None).await?;
    until_status(&cluster, "a-1", "a-2 to leave", |pool| {
        pool["members"][1].is_null()
    })
    .await?;
    assert_eq!(
        roll_call(&cluster, "a-1", &member)
            .await?
            .unwrap_err()
            .code(),
        Code::PermissionDenied
    );
    cluster.stop().await
}

#[tokio::test]
async fn a_pool_outlives_its_certificates_offline_and_renews_them_afterwards() -> Result<()> {
    let lifetime = Duration::from_secs(24);
    let cluster = Cluster::start(Options {
        signing_duration: Some(lifetime),
        ..Options::default()
    })
    .await?;
    cluster
        .add_nodes(&["c-1", "c-2"].map(|node| NodeSpec::new(node, "c")))
        .await?;
    cluster.wait_until_pooled("c").await?;
    let identity = || std::fs::read(cluster.hub_state_dir("c-1").join("certificates/identity"));
    let first = identity()?;
    wait::until("a renewal in good time", WAIT_TIMEOUT, || async {
        Ok((identity()? != first).then_some(()))
    })
    .await?;

    for node in ["c-1", "c-2"] {
        cluster.cut(node).await?;
    }
    tokio::time::sleep(lifetime + Duration::from_secs(1)).await;
    for node in ["c-1", "c-2"] {
        cluster.restart(node, Process::Hub).await?;
    }
    until_status(
        &cluster,
        "c-1",
        "a leader elected on expired certificates",
        |pool| pool["leader"].is_string(),
    )
    .await?;

    cluster.heal("c-1").await?;
    until_status(
        &cluster,
        "c-1",
        "a delegation under a new certificate",
        |pool| pool["delegatingFor"][0] == "c-2",
    )
    .await?;
    cluster.stop().await
}
