//! Admits a session, and finds its container.

use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_proto::cri::{Command, Container, ContainerState, SandboxState};
use holdfast_proto::peer::{Action, Opening};
use holdfast_wire::json::{items, text};
use holdfast_wire::object;
use holdfast_wire::table::Kind;
use http::StatusCode;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::audit::Audit;
use super::options::Options;
use super::streams::{self, Input, Session};
use super::{log_file, restart};
use crate::answer::Refusal;
use crate::site_api::entry::key_of;
use crate::site_api::own::{OwnNode, runtime_uid};
use crate::site_api::policy::{Asker, Policy, Reach};
use crate::site_api::runtime::{Runtime, name_of};
use crate::supervisor;

const MAX_SESSIONS: usize = 32;
const MAX_PROGRAM_NAME: usize = 100;

pub(in crate::site_api) struct Sessions {
    own: Arc<OwnNode>,
    policy: Policy,
    audit: Audit,
    /// For this node's own root, and for all peers together.
    slots: [Arc<Semaphore>; 2],
}

/// A session that has been admitted.
struct Visit<'a> {
    pod: Value,
    asker: &'a Asker,
    opening: &'a Opening,
    options: Options,
    runtime: Runtime,
}

impl Sessions {
    pub fn new(own: Arc<OwnNode>, policy: Policy, audit: Audit) -> Self {
        let slots = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_SESSIONS)));
        Self {
            own,
            policy,
            audit,
            slots,
        }
    }

    /// The session ends when the asker loses its access.
    pub async fn open(
        &self,
        opening: Opening,
        asker: Asker,
        input: Input,
    ) -> Result<Session, Refusal> {
        self.policy.require(&asker, Reach::Everything)?;
        let slots = self.slots[usize::from(matches!(asker, Asker::Peer(_)))].clone();
        let slot = slots.try_acquire_owned().map_err(|_| {
            let words = format!("{MAX_SESSIONS} sessions are open on this node; end one first");
            Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words)
        })?;
        let key = object::key(&opening.namespace, &opening.pod);
        let pod = (self.own.objects(Kind::Pod).await?.into_iter()).find(|pod| key_of(pod) == key);
        let gone = || {
            Refusal::stated(
                StatusCode::NOT_FOUND,
                format!("there is no pod {key} on this node"),
            )
        };
        let visit = Visit {
            pod: pod.ok_or_else(gone)?,
            asker: &asker,
            opening: &opening,
            options: Options::parse(&opening.query),
            runtime: self.own.runtime(),
        };
        let session = match opening.action() {
            Action::Logs => logs(visit).await,
            Action::Exec => self.exec(visit, input).await,
            Action::PortForward => self.port_forward(visit, input).await,
            Action::Restart => self.restart(visit).await,
            Action::Unknown => Err(Refusal::BadRequest("this hub knows no such session")),
        }?;
        let narrowed = self.policy.clone().narrowed(asker);
        let end = async move {
            let _held = slot;
            narrowed.await;
        };
        Ok(Session {
            output: session.output.take_until(end).boxed(),
            ..session
        })
    }

    async fn exec(&self, visit: Visit<'_>, input: Input) -> Result<Session, Refusal> {
        let (run, options) = (
            visit
                .run("is not running", |it| it.state() == ContainerState::Running)
                .await?,
            &visit.options,
        );
        let program = options
            .all("command")
            .next()
            .ok_or(Refusal::BadRequest("name a command"))?;
        // Only the program is recorded: an argument may be a password.
        let program = program.split_whitespace().next().unwrap_or_default();
        let program = String::from_iter(program.chars().take(MAX_PROGRAM_NAME));
        let deed = format!("ran {program:?} in container {}", name_of(&run));
        let command = Command {
            container_id: run.id,
            cmd: options.all("command").map(str::to_owned).collect(),
            tty: options.flag("tty"),
            stdin: options.flag("stdin"),
            stdout: options.flag("stdout"),
            stderr: options.flag("stderr") && !options.flag("tty"),
        };
        let url = visit.runtime.exec(command).await?;
        self.audit
            .record(&visit.pod, visit.asker, "SiteExec", &deed);
        streams::join(&url, &visit.opening.protocols, input).await
    }

    async fn port_forward(&self, visit: Visit<'_>, input: Input) -> Result<Session, Refusal> {
        let sandbox = (visit.runtime.sandboxes().await?.into_iter()).find(|it| {
            it.state() == SandboxState::Ready
                && it
                    .metadata
                    .as_ref()
                    .is_some_and(|it| it.uid == runtime_uid(&visit.pod))
        });
        let sandbox = sandbox.ok_or(Refusal::BadRequest("the pod is not running"))?;
        let url = visit.runtime.port_forward(&sandbox.id).await?;
        (self.audit).record(
            &visit.pod,
            visit.asker,
            "SitePortForward",
            "forwarded its ports",
        );
        streams::join(&url, &visit.opening.protocols, input).await
    }

    async fn restart(&self, visit: Visit<'_>) -> Result<Session, Refusal> {
        let runs = visit.runtime.containers(runtime_uid(&visit.pod)).await?;
        let plan = match self.own.doubt() {
            Some(_) => {
                Err("the kubelet, which would start it again, has not been heard lately".into())
            }
            None => restart::plan(&visit.pod, &runs),
        };
        let targets = plan.map_err(|cause| {
            Refusal::stated(
                StatusCode::CONFLICT,
                format!("the pod is left as it is: {cause}"),
            )
        })?;
        let names = Vec::from_iter(targets.iter().map(name_of)).join(", ");
        (self.audit).record(
            &visit.pod,
            visit.asker,
            "SiteRestart",
            &format!("restarted {names}"),
        );
        // It goes on if the asker leaves.
        let work = supervisor::short_lived(restart::carry_out(visit.runtime, visit.pod, targets));
        (work.await)
            .map_err(|cause| Refusal::stated(StatusCode::INTERNAL_SERVER_ERROR, cause))??;
        Ok(Session {
            protocol: String::new(),
            output: stream::empty().boxed(),
        })
    }
}

async fn logs(visit: Visit<'_>) -> Result<Session, Refusal> {
    let run = match visit.options.flag("previous") {
        true => {
            visit
                .run("has no previous run", |it| {
                    it.state() == ContainerState::Exited
                })
                .await
        }
        false => {
            visit
                .run("is waiting to start", |it| {
                    it.state() != ContainerState::Created
                })
                .await
        }
    };
    log_file::open(visit.runtime, run?, &visit.options).await
}

impl Visit<'_> {
    /// The newest run of the chosen container that `fits`. `otherwise` says of the container that none does.
    async fn run(
        &self,
        otherwise: &str,
        fits: impl Fn(&Container) -> bool,
    ) -> Result<Container, Refusal> {
        let names = |list: &str| items(&self.pod["spec"][list]).map(|it| text(&it["name"]));
        let all = Vec::from_iter(
            ["containers", "initContainers", "ephemeralContainers"]
                .into_iter()
                .flat_map(names),
        );
        let only = all
            .first()
            .copied()
            .filter(|_| names("containers").len() == 1);
        let name = self
            .options
            .all("container")
            .find(|it| !it.is_empty())
            .or(only);
        let refusal = |words| Refusal::stated(StatusCode::BAD_REQUEST, words);
        let name = name.filter(|name| all.contains(name));
        let name = name.ok_or_else(|| {
            refusal(format!(
                "name one of the pod's containers: {}",
                all.join(", ")
            ))
        })?;
        let runs = self.runtime.containers(runtime_uid(&self.pod)).await?;
        let run = runs
            .into_iter()
            .find(|run| name_of(run) == name && fits(run));
        run.ok_or_else(|| refusal(format!("container {name:?} {otherwise}")))
    }
}
