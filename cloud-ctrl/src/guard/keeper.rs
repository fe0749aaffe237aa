//! Keeps the webhook's certificate and registration current.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use super::certificate::{Generation, SECRET_NAME};
use super::{Guard, WebhookUrl, registration};
use crate::election::Leadership;
use crate::error::{Failure, cause};

const ROUND: Duration = Duration::from_secs(3);
const FIRST_ROUNDS: Duration = Duration::from_millis(500);
const ROUND_TIMEOUT: Duration = Duration::from_secs(15);

/// The leader writes the Secret and then the registration, which trusts the old CA and the new.
/// Each replica changes over a round after it has seen both, so no review fails on the way.
pub struct Keeper {
    secrets: Api<Secret>,
    registrations: Api<ValidatingWebhookConfiguration>,
    namespace: String,
    url: Option<WebhookUrl>,
    leadership: Leadership,
    serving: Option<Generation>,
    trusted: Option<Generation>,
    /// The registration's resourceVersion after this replica last applied it.
    applied: Option<String>,
}

impl Keeper {
    pub fn new(
        client: Client,
        namespace: String,
        url: Option<WebhookUrl>,
        leadership: Leadership,
    ) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), &namespace),
            registrations: Api::all(client),
            namespace,
            url,
            leadership,
            serving: None,
            trusted: None,
            applied: None,
        }
    }

    pub async fn run(mut self, guard: &Guard) -> Infallible {
        let mut failing = false;
        loop {
            let round = tokio::time::timeout(ROUND_TIMEOUT, self.round(guard)).await;
            let failure = round.unwrap_or_else(|late| Err(late.into())).err();
            if let (Some(error), false) = (&failure, failing) {
                tracing::warn!(
                    "cannot keep the webhook current: {}; trying again",
                    cause(error.as_ref())
                );
            }
            failing = failure.is_some();
            tokio::time::sleep(if self.serving.is_some() {
                ROUND
            } else {
                FIRST_ROUNDS
            })
            .await;
        }
    }

    async fn round(&mut self, guard: &Guard) -> Result<(), Failure> {
        let Some(current) = self.current_generation().await? else {
            return Ok(());
        };
        let due = self.serving.is_none() || self.trusted.as_ref() == Some(&current);
        if due && self.serving.as_ref() != Some(&current) {
            *guard.served.0.lock() = current.certified_key();
            guard.expiry.set(current.expiry().unwrap_or_default());
            self.serving = Some(current.clone());
        }

        let authorities = current.authorities();
        let found = self
            .registrations
            .get_opt(registration::NAME)
            .await?
            .unwrap_or_default();
        let bundle = found
            .webhooks
            .iter()
            .flatten()
            .find_map(|hook| hook.client_config.ca_bundle.as_ref());
        let mut trusted = bundle.is_some_and(|bundle| bundle.0 == authorities.as_bytes());
        if self.leadership.is_held() && (!trusted || found.resource_version() != self.applied) {
            let manifest = registration::manifest(self.url.as_ref(), &self.namespace, &authorities);
            let stored = self
                .registrations
                .patch(registration::NAME, &apply(), &Patch::Apply(manifest))
                .await?;
            self.applied = stored.resource_version();
            trusted = true;
        }
        self.trusted = trusted.then_some(current);
        Ok(())
    }

    async fn current_generation(&self) -> Result<Option<Generation>, Failure> {
        let host = registration::host(self.url.as_ref(), &self.namespace);
        let secret = self.secrets.get_opt(SECRET_NAME).await?.unwrap_or_default();
        let stored = Generation::read(&secret).filter(|stored| stored.certified_key().is_some());
        if !self.leadership.is_held()
            || stored
                .as_ref()
                .is_some_and(|stored| stored.is_good_for(&host))
        {
            return Ok(stored);
        }
        let fresh = Generation::issue(&host, self.serving.as_ref().or(stored.as_ref()))?;
        let manifest = fresh.manifest(secret.resource_version().as_deref());
        self.secrets
            .patch(SECRET_NAME, &apply(), &Patch::Apply(manifest))
            .await?;
        tracing::info!("made a new CA and certificate for the webhook at {host}");
        Ok(Some(fresh))
    }
}

fn apply() -> PatchParams {
    PatchParams::apply("holdfast-ctrl").force()
}

/// Deletes the registration and the Secret.
pub async fn remove(client: &Client, namespace: &str) -> Result<(), String> {
    let registrations = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let params = DeleteParams::default();
    let both = async {
        [
            registrations
                .delete(registration::NAME, &params)
                .await
                .err(),
            secrets.delete(SECRET_NAME, &params).await.err(),
        ]
    };
    let errors = tokio::time::timeout(ROUND_TIMEOUT, both)
        .await
        .map_err(|late| cause(&late))?;
    let mut errors = errors.into_iter().flatten();
    match errors.find(|error| !matches!(error, kube::Error::Api(status) if status.code == 404)) {
        Some(error) => Err(cause(&error)),
        None => Ok(()),
    }
}
