//! Keeps one certificate on disk and renews it in time.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::purpose::Purpose;
use super::request::{self, Credential, OWN_SIGNER_REMEDY, Wait};
use super::trust::{Leaf, Trust};
use crate::journal::Journal;
use crate::supervisor;
use crate::uplink::{Uplink, Upstream};

/// A new certificate is kept at least this long, whatever speaks against it.
const SHORTEST_USE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A certificate, once there is one, and its successors.
pub type Certificate = watch::Receiver<Option<Arc<CertifiedKey>>>;

/// The node that certificates are kept for.
#[derive(Clone)]
pub struct Holder {
    pub node: String,
    pub folder: PathBuf,
    pub trust: Arc<Trust>,
    pub upstream: Upstream,
}

/// One certificate that is kept fresh. An expired one stays in use until its successor is there.
#[derive(Clone, Debug)]
pub struct Keeper {
    pub certificate: Certificate,
    /// What the latest request waits for.
    pub wait: watch::Receiver<Wait>,
    refused: Arc<Notify>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Request(#[from] request::Error),
    #[error("it is not valid PEM: {0}")]
    Pem(#[from] pem::Error),
    #[error(
        "it does not fit its key, or the kubeconfig's CA did not sign it: {0}; if the cluster has another CA for clients, {OWN_SIGNER_REMEDY}"
    )]
    Untrusted(#[from] rustls::Error),
    #[error("it was made for another name or address")]
    OtherName,
}

struct Task {
    purpose: Purpose,
    holder: Holder,
    journal: Journal<Credential>,
    sink: watch::Sender<Option<Arc<CertifiedKey>>>,
    wait: watch::Sender<Wait>,
    refused: Arc<Notify>,
}

impl Keeper {
    /// Loads the stored certificate, if it is still this node's, and starts to keep it fresh.
    pub async fn start(purpose: Purpose, holder: Holder) -> Self {
        let (sink, certificate) = watch::channel(None);
        let refused = Arc::new(Notify::new());
        let (file, content) = (holder.folder.join(purpose.label()), purpose.description());
        let (journal, mut earlier) = Journal::open(file, content).await;
        let task = Arc::new(Task {
            purpose,
            holder,
            journal,
            sink,
            wait: watch::Sender::default(),
            refused: refused.clone(),
        });
        if let Some(stored) = earlier.at_once() {
            task.restore(&stored);
        }
        let (waiting, wait) = (task.clone(), task.wait.subscribe());
        supervisor::short_lived(async move { earlier.late().await.map(|it| waiting.restore(&it)) });
        if task.purpose != Purpose::Serving(Vec::new()) {
            supervisor::restarting("certificate", move || task.clone().run());
        }
        Self {
            certificate,
            wait,
            refused,
        }
    }

    /// The API server refused the certificate, so the node's clock may be hiding that it expired.
    pub fn report_refusal(&self) {
        self.refused.notify_waiters();
    }
}

impl Task {
    fn restore(&self, stored: &Credential) {
        if let Err(error) = self.adopt(stored) {
            tracing::warn!(purpose = self.purpose.label(), %error, "replacing the stored certificate");
        }
    }

    fn adopt(&self, credential: &Credential) -> Result<Leaf, Error> {
        let chain = CertificateDer::pem_slice_iter(credential.chain.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(credential.key.as_bytes())?;
        let certified = CertifiedKey::from_der(
            chain.collect::<Result<_, _>>()?,
            key,
            &crate::crypto::provider(),
        )?;
        if self.purpose == Purpose::Identity {
            self.holder.trust.learn_from(&certified.cert)?;
        }
        let end_entity = certified.end_entity_cert()?;
        let intermediates = certified.cert.get(1..).unwrap_or_default();
        let leaf = self
            .holder
            .trust
            .verify(end_entity, intermediates, &self.purpose)?;
        let parsed = rustls::server::ParsedCertificate::try_from(end_entity)?;
        let names = |address: &IpAddr| {
            rustls::client::verify_server_name(&parsed, &ServerName::from(*address)).is_ok()
        };
        if leaf.common_name != self.purpose.common_name(&self.holder.node)
            || !self.purpose.addresses().iter().all(names)
        {
            return Err(Error::OtherName);
        }
        self.sink.send_replace(Some(Arc::new(certified)));
        Ok(leaf)
    }

    async fn run(self: Arc<Self>) {
        let held = self.sink.borrow().clone();
        if let Some(leaf) = held.and_then(|held| Leaf::read(held.cert.first()?)) {
            self.unless_refused(wall_clock_reaches(renewal_time(
                leaf.not_before,
                leaf.not_after,
            )))
            .await;
        }
        loop {
            let keep_for = self.renew().await;
            let due = Instant::now() + keep_for;
            sleep(SHORTEST_USE).await;
            self.unless_refused(tokio::time::sleep_until(due)).await;
        }
    }

    async fn unless_refused(&self, waiting: impl Future<Output = ()>) {
        tokio::select! {
            () = waiting => {}
            () = self.refused.notified() => {}
        }
    }

    /// Tries until there is a new certificate, and says how long to keep it.
    async fn renew(&self) -> Duration {
        let backoff = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE);
        let backoff = backoff.without_max_times().with_jitter();
        let mut pauses = backoff.build();
        let (mut uplink, mut reported) = (self.holder.upstream.state(), String::new());
        loop {
            uplink.wait_for(|state| *state == Uplink::Up).await.ok();
            let error = match self.try_renew().await {
                Ok(keep_for) => return keep_for,
                Err(error) => error,
            };
            let fixed_from_outside = matches!(error, Error::Request(request::Error::NodeRefused))
                || self.holder.upstream.as_node().has_expired();
            if matches!(
                (&error, &self.purpose),
                (Error::Untrusted(_), Purpose::Identity)
            ) {
                self.wait.send_replace(Wait::Remedy(format!(
                    "the kubeconfig's CA did not sign the hub's certificate; if the cluster has another CA for clients, {OWN_SIGNER_REMEDY}"
                )));
            }
            if *uplink.borrow() == Uplink::Down {
                pauses = backoff.build();
            } else if reported != error.to_string() {
                reported = error.to_string();
                tracing::error!(purpose = self.purpose.label(), %error, "cannot get a certificate");
            }
            let pause = pauses.next().unwrap_or(LONGEST_PAUSE);
            sleep(if fixed_from_outside {
                pause.min(SHORTEST_USE)
            } else {
                pause
            })
            .await;
        }
    }

    async fn apply(&self) -> Result<(Credential, Option<i64>), request::Error> {
        let (upstream, wait) = (&self.holder.upstream, &self.wait);
        let mut application = self.purpose.application(&self.holder.node);
        match application
            .file(upstream.node_client(), upstream.state(), wait)
            .await
        {
            Err(request::Error::WrongSigner) => {
                application.signer = holdfast_proto::names::OWN_SIGNER
            }
            answer => return answer,
        }
        application
            .file(upstream.node_client(), upstream.state(), wait)
            .await
    }

    async fn try_renew(&self) -> Result<Duration, Error> {
        let (credential, filed_at) = self.apply().await?;
        let leaf = self.adopt(&credential)?;
        tracing::info!(purpose = self.purpose.label(), "got a new certificate");
        self.journal.save(Some(credential));
        // Reckoned by the cloud's clock alone: with a wrong one here it could be due at once.
        let issued = filed_at.unwrap_or(leaf.not_before).max(leaf.not_before);
        let seconds = renewal_time(issued, leaf.not_after) - issued;
        Ok(Duration::from_secs(seconds.try_into().unwrap_or(0)))
    }
}

/// Half way, so that a site can be cut off for half a certificate's life and still find it valid.
fn renewal_time(issued: i64, expires: i64) -> i64 {
    issued.midpoint(expires)
}

/// Looks at the clock once a minute, since it may be set while this waits.
async fn wall_clock_reaches(second: i64) {
    while let Ok(left @ 1..) = u64::try_from(second - jiff::Timestamp::now().as_second()) {
        sleep(Duration::from_secs(left.min(60))).await;
    }
}
