//! Calls the node's container runtime.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use holdfast_proto::cri::runtime_service_client::RuntimeServiceClient;
use holdfast_proto::cri::{
    Command, Container, ContainerFilter, ContainerQuery, Id, Sandbox, SandboxQuery, Stop,
};
use http::StatusCode;
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use crate::answer::Refusal;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The kubelet's own limit.
const MAX_MESSAGE: usize = 16 << 20;
pub(super) const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";

/// A connection, which closes with its last clone.
#[derive(Clone)]
pub(super) struct Runtime(Channel);

impl Runtime {
    pub(super) fn at(socket: Option<PathBuf>) -> Self {
        Self(crate::runtime_socket::channel(socket))
    }

    /// Newest first.
    pub(super) async fn sandboxes(&self) -> Result<Vec<Sandbox>, Refusal> {
        let listed = call(TIMEOUT, self.client().list_pod_sandbox(SandboxQuery {})).await;
        let mut sandboxes = listed.map_err(refusal)?.items;
        sandboxes.sort_by_key(|it| Reverse(it.created_at));
        Ok(sandboxes)
    }

    /// `None` for a pod on the host's network.
    pub(super) async fn address(&self, sandbox: &str) -> Option<String> {
        let report = call(TIMEOUT, self.client().pod_sandbox_status(id(sandbox))).await;
        Some(report.ok()?.status?.network?.ip).filter(|ip| !ip.is_empty())
    }

    /// Each run of the pod's containers that the runtime still has, newest first.
    pub(super) async fn containers(&self, pod_uid: &str) -> Result<Vec<Container>, Refusal> {
        let label_selector = [(POD_UID_LABEL.to_owned(), pod_uid.to_owned())].into();
        let filter = Some(ContainerFilter { label_selector });
        let listed = call(
            TIMEOUT,
            self.client().list_containers(ContainerQuery { filter }),
        )
        .await;
        let listed = listed.map_err(refusal)?.containers;
        let mut containers = Vec::new();
        for found in join_all(listed.iter().map(|it| self.container(&it.id))).await {
            containers.extend(found?);
        }
        containers.sort_by_key(|it| Reverse(it.created_at));
        Ok(containers)
    }

    /// `None` if it has been removed.
    pub(super) async fn container(&self, container: &str) -> Result<Option<Container>, Refusal> {
        match call(TIMEOUT, self.client().container_status(id(container))).await {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            report => Ok(report.map_err(refusal)?.status),
        }
    }

    pub(super) async fn stop(&self, container: &str, grace: Duration) -> Result<(), Refusal> {
        let stop = Stop {
            id: container.to_owned(),
            timeout: grace.as_secs().cast_signed(),
        };
        let stopped = call(grace + TIMEOUT, self.client().stop_container(stop)).await;
        stopped.map(drop).map_err(refusal)
    }

    pub(super) async fn remove(&self, container: &str) -> Result<(), Refusal> {
        let removed = call(TIMEOUT, self.client().remove_container(id(container))).await;
        removed.map(drop).map_err(refusal)
    }

    /// The URL at which the command's streams wait.
    pub(super) async fn exec(&self, command: Command) -> Result<String, Refusal> {
        let address = call(TIMEOUT, self.client().exec(command)).await;
        Ok(address.map_err(refusal)?.url)
    }

    /// The URL at which the sandbox's ports can be asked for.
    pub(super) async fn port_forward(&self, sandbox: &str) -> Result<String, Refusal> {
        let address = call(TIMEOUT, self.client().port_forward(id(sandbox))).await;
        Ok(address.map_err(refusal)?.url)
    }

    fn client(&self) -> RuntimeServiceClient<Channel> {
        RuntimeServiceClient::new(self.0.clone()).max_decoding_message_size(MAX_MESSAGE)
    }
}

pub(super) fn name_of(container: &Container) -> &str {
    container.metadata.as_ref().map_or("", |it| &it.name)
}

async fn call<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let late = |_| Err(Status::deadline_exceeded("it does not answer"));
    let answer = tokio::time::timeout(limit, call).await.unwrap_or_else(late);
    answer.map(Response::into_inner)
}

fn id(id: &str) -> Id {
    Id { id: id.to_owned() }
}

fn refusal(status: Status) -> Refusal {
    let words = format!("the container runtime: {}", status.message());
    Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words)
}
