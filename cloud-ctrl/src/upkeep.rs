//! Work that the leader does in rounds, apart from the engine.

use std::convert::Infallible;
use std::time::Duration;

use kube::Api;
use kube::api::DeleteParams;

use crate::election::Leadership;
use crate::error::{Failure, cause};

const ROUND_TIMEOUT: Duration = Duration::from_secs(30);

/// Logs a failure once, however often it repeats.
pub async fn keep_up(
    what: &str,
    pause: Duration,
    leadership: Leadership,
    mut round: impl AsyncFnMut() -> Result<(), Failure>,
) -> Infallible {
    let mut failing = false;
    loop {
        if !leadership.is_held() {
            tokio::time::sleep(pause / 5).await;
            continue;
        }
        let outcome = tokio::time::timeout(ROUND_TIMEOUT, round()).await;
        let failure = outcome.unwrap_or_else(|late| Err(late.into())).err();
        if let (Some(error), false) = (&failure, failing) {
            tracing::warn!(
                "cannot keep {what} current: {}; trying again",
                cause(error.as_ref())
            );
        }
        failing = failure.is_some();
        tokio::time::sleep(pause).await;
    }
}

/// Under rules that never let the controller make the object, it may not delete it either.
pub async fn delete<K>(api: Api<K>, name: &str) -> Result<(), kube::Error>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    or_absent(
        api.delete(name, &DeleteParams::background())
            .await
            .map(drop),
    )
}

pub fn or_absent(deletion: Result<(), kube::Error>) -> Result<(), kube::Error> {
    match deletion {
        Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(()),
        other => other,
    }
}
