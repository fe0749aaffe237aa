//! API requests as plain JSON.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use holdfast_testbed::wait;
use serde_json::Value;

pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const POOLS: &str = "/apis/holdfast.dev/v1alpha1/nodepools";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
pub const GRANTS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-node-lease";

/// One user of the API server.
pub struct Caller(pub kube::Client);

impl Caller {
    async fn send(&self, method: &str, path: &str, kind: &str, body: String) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", kind);
        Ok(self.0.request(request.body(body.into_bytes())?).await?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, "application/json", String::new())
            .await
    }

    pub async fn delete(&self, path: &str) -> Result<Value> {
        self.send("DELETE", path, "application/json", String::new())
            .await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.send("POST", path, "application/json", body.to_string())
            .await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<Value> {
        self.send(
            "PATCH",
            path,
            "application/merge-patch+json",
            body.to_string(),
        )
        .await
    }

    /// Waits until the object at `path` passes `test`.
    pub async fn until(
        &self,
        path: &str,
        what: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        wait::until(&format!("{path} {what}"), WAIT_TIMEOUT, || async {
            let mut object = self.get(path).await?;
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.remove("managedFields");
            }
            ensure!(test(&object), "it is {object}");
            Ok(Some(object))
        })
        .await
    }

    pub async fn until_gone(&self, path: &str) -> Result<()> {
        wait::until(&format!("{path} to go"), WAIT_TIMEOUT, || async {
            Ok(refused(self.get(path).await, "not found").ok())
        })
        .await
    }
}

/// Passes only if the API server refused, and with these words.
pub fn refused(outcome: Result<Value>, words: &str) -> Result<()> {
    match outcome.map_err(anyhow::Error::downcast::<kube::Error>) {
        Err(Ok(kube::Error::Api(status))) if status.message.contains(words) => Ok(()),
        other => bail!("expected a refusal that says {words:?}, got {other:?}"),
    }
}

/// Waits until `attempt` succeeds, as it does once a new Role or policy has taken effect.
pub async fn eventually<T, F: Future<Output = Result<T>>>(
    what: &str,
    attempt: impl Fn() -> F,
) -> Result<T> {
    wait::until(what, WAIT_TIMEOUT, || async { attempt().await.map(Some) }).await
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// Whether an object has neither an annotation of the controller's nor the exclusion label.
pub fn is_untouched(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let mut ours = annotations.filter(|(key, _)| key.starts_with("holdfast.dev/"));
    ours.all(|(key, _)| key == "holdfast.dev/autonomy")
        && object["metadata"]["labels"]["node.kubernetes.io/exclude-disruption"].is_null()
}
