//! Puts the hub between a joined node's kubelet and the API server, and takes it out again.
//!
//! Installing only adds files, so removing them restores the node exactly.

mod add_ons;
mod checks;
mod connection;
mod error;
mod footprint;
mod kubelet;
mod plan;
mod rejoin;

use std::io::{self, Write};
use std::time::Duration;

use holdfast_proto::names::HUB_LABEL;
use kube::ResourceExt;
use tokio::signal::unix::{SignalKind, signal};

use self::connection::Connection;
pub use self::error::Error;
use self::footprint::Footprint;
use self::kubelet::Kubelet;
use self::plan::Plan;
pub use self::rejoin::Rejoin;
use crate::config::{Config, DEFAULT_PATH};
use crate::identity::Wait;
use crate::inspect::{self, Heartbeat};
use crate::systemd::systemctl::{self, HUB, KUBELET, property};

const POLL: Duration = Duration::from_millis(250);
/// A cluster may have no controller, and then nobody approves the hub's certificate.
const APPROVAL_TIME: Duration = Duration::from_secs(5);
/// Longer than a pod's default grace period.
const REPLACEMENT_TIME: Duration = Duration::from_secs(60);

/// The arguments of `install`.
#[derive(clap::Args, Debug)]
pub struct Install {
    /// Make the checks and show the changes, but change nothing.
    #[arg(long)]
    dry_run: bool,
    /// How long the kubelet has to renew its lease through the hub before all is undone.
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// The arguments of `uninstall`.
#[derive(clap::Args, Debug)]
pub struct Uninstall {
    /// Make the checks and show the changes, but change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Go on although the API server is out of reach, or pods get their addresses from the hub.
    #[arg(long)]
    force: bool,
}

impl Install {
    /// Installs, or leaves the node as it was.
    pub async fn run(self) -> Result<(), Error> {
        let _turn = checks::take_turn()?;
        match Footprint::load()? {
            Some(earlier) if earlier.is_complete => {
                if Kubelet::find().is_ok_and(|it| it.kubeconfig == earlier.kubeconfig) {
                    return Err(Error::Bypassed(earlier.kubeconfig));
                }
                say("The hub is installed already. `holdfast-hub doctor` checks it.");
                if self.dry_run {
                    return Ok(());
                }
                return restart_add_ons(&reconnect(&earlier, &Kubelet::find()?)?, true).await;
            }
            Some(_) => {
                return Err(Error::Unfit(
                    "an earlier installation was cut short; run `holdfast-hub uninstall` first"
                        .into(),
                ));
            }
            None => {}
        }
        let plan = Plan::make(&Kubelet::find()?)?;
        let (config, name) = (&plan.config, plan.config.node_name.as_deref());
        let way = Connection::open(
            &config.kubeconfig,
            name,
            config.servers.clone(),
            &plan.environment,
        )?;
        checks::before_install(&plan, &way).await?;
        say(&plan.describe());
        if self.dry_run {
            say("This was a dry run: nothing has changed.");
            return Ok(());
        }
        let interrupted = interruption().map_err(|cause| Error::Unfit(cause.to_string()))?;
        let mut interrupted = std::pin::pin!(interrupted);
        let mut footprint = plan.footprint.clone();
        let outcome = tokio::select! {
            outcome = self.apply(&plan, &mut footprint) => outcome,
            () = &mut interrupted => Err(Error::Unfit("interrupted".into())),
        };
        let Err(cause) = outcome else {
            say("The kubelet now renews its lease through the hub.");
            tokio::select! {
                outcome = restart_add_ons(&way, true) => outcome?,
                () = interrupted => return Err(Error::AddOns("interrupted".into())),
            }
            say("Next: holdfast-hub doctor");
            return Ok(());
        };
        say("Rolling back.");
        Err(match undo(&footprint, true) {
            Ok(()) => Error::RolledBack(cause.into()),
            Err(second) => Error::Stranded(cause.into(), second.into()),
        })
    }

    /// The hub comes first, so that a hub that cannot start costs the kubelet nothing.
    async fn apply(&self, plan: &Plan, footprint: &mut Footprint) -> Result<(), Error> {
        footprint.begin()?;
        systemctl::run(&["daemon-reload"])?;
        systemctl::run(&["restart", HUB])?;
        footprint.redirect_kubelet()?;
        systemctl::run(&["daemon-reload"])?;
        systemctl::run(&["restart", KUBELET])?;
        say("Waiting for the kubelet.");
        let began = tokio::time::Instant::now();
        while let Some(obstacle) = obstacle(plan).await {
            if began.elapsed() >= self.timeout {
                let waited = humantime::format_duration(self.timeout);
                return Err(Error::Unfit(format!("after {waited}, {obstacle}")));
            }
            tokio::time::sleep(POLL).await;
        }
        await_certificate(plan).await?;
        footprint.complete()
    }
}

impl Uninstall {
    /// Leads the kubelet back to the API server, and removes all that `install` added.
    pub async fn run(self) -> Result<(), Error> {
        let _turn = checks::take_turn()?;
        let Some(footprint) = Footprint::load()? else {
            say("`holdfast-hub install` has not changed this node; there is nothing to undo.");
            return Ok(());
        };
        // As after `kubeadm reset`.
        let way = Kubelet::find()
            .ok()
            .map(|kubelet| reconnect(&footprint, &kubelet));
        let way = match (way, self.force) {
            (Some(way), false) => Some(way?),
            (way, _) => way.and_then(Result::ok),
        };
        if let Some(way) = way.as_ref().filter(|_| !self.force) {
            checks::before_uninstall(way).await?;
        }
        say(&footprint.describe_removal());
        say(
            "Containers that started under the hub reach the API server through it. Restart those that use the API; the add-ons are replaced for you.",
        );
        if self.dry_run {
            say("This was a dry run: nothing has changed.");
            return Ok(());
        }
        undo(&footprint, property(KUBELET, "ActiveState")? != "inactive")?;
        if let Some(way) = way
            && let Err(problem) = restart_add_ons(&way, false).await
        {
            say(&problem.to_string());
        }
        say("The node is as it was before `holdfast-hub install`.");
        Ok(())
    }
}

/// The hub's configuration may be gone or broken by now.
fn reconnect(footprint: &Footprint, kubelet: &Kubelet) -> Result<Connection, Error> {
    let name = Config::load(DEFAULT_PATH.as_ref())
        .ok()
        .and_then(|it| it.node_name);
    Connection::open(
        &footprint.kubeconfig,
        name.as_deref(),
        Vec::new(),
        &kubelet.environment,
    )
}

async fn restart_add_ons(way: &Connection, has_hub: bool) -> Result<(), Error> {
    let failed = |cause: String| match has_hub {
        true => Error::AddOns(cause),
        false => Error::Unfit(format!(
            "The add-ons still look for the hub ({cause}). Delete this node's pods of kube-proxy, CoreDNS and the network plugin, and its label {HUB_LABEL}."
        )),
    };
    let add_ons = way.add_ons().await?;
    let pods = add_ons.find().await.map_err(|it| failed(it.to_string()))?;
    (add_ons.set_label(has_hub).await).map_err(|it| failed(it.to_string()))?;
    for pod in pods {
        say(&format!("Replacing the pod {}.", pod.name_any()));
        let add_ons = way.add_ons().await?;
        // One that is slow to end has still been told to.
        if let Ok(Err(cause)) = tokio::time::timeout(REPLACEMENT_TIME, add_ons.replace(&pod)).await
        {
            return Err(failed(cause.to_string()));
        }
    }
    Ok(())
}

/// Without its certificate, a hub is of no use to its pool.
async fn await_certificate(plan: &Plan) -> Result<(), Error> {
    let mut last_progress = tokio::time::Instant::now();
    while last_progress.elapsed() < APPROVAL_TIME {
        let status = inspect::status_at(plan.config.listen.admin).await.ok();
        match status.map(|status| status.hub_certificate_awaits) {
            Some(None) => return Ok(()),
            Some(Some(Wait::Remedy(problem))) => return Err(Error::Unfit(problem)),
            Some(Some(Wait::Signature)) => last_progress = tokio::time::Instant::now(),
            Some(Some(Wait::Approval)) | None => {}
        }
        tokio::time::sleep(POLL).await;
    }
    say("Nobody has approved the hub's certificate yet; see that holdfast-ctrl runs.");
    Ok(())
}

/// What still keeps the installation from being a success.
async fn obstacle(plan: &Plan) -> Option<String> {
    let Ok(kubelet) = Kubelet::find() else {
        return Some("the kubelet is not running".into());
    };
    if kubelet.kubeconfig != plan.hub_kubeconfig() {
        return Some(format!(
            "the kubelet still uses {}, which some setting of its unit puts ahead of the drop-in",
            kubelet.kubeconfig.display()
        ));
    }
    match inspect::status_at(plan.config.listen.admin).await {
        Ok(status) if status.kubelet == Heartbeat::Stored => None,
        Ok(_) => Some("the kubelet has not renewed its lease through the hub".into()),
        Err(_) => Some("the hub does not answer".into()),
    }
}

/// Each step can be repeated, and the record goes last.
fn undo(footprint: &Footprint, kubelet_should_run: bool) -> Result<(), Error> {
    let was_redirected = footprint.release_kubelet()?;
    systemctl::run(&["daemon-reload"])?;
    let is_as_before = Kubelet::find().is_ok_and(|now| now.kubeconfig == footprint.kubeconfig);
    if kubelet_should_run && (was_redirected || !is_as_before) {
        // A kubelet that crashed again and again may have used up its starts.
        systemctl::run(&["reset-failed", KUBELET])?;
        systemctl::run(&["restart", KUBELET])?;
    }
    for unit in [HUB, systemctl::ADDRESS] {
        if property(unit, "ActiveState")? != "inactive" {
            systemctl::run(&["stop", unit])?;
        }
    }
    footprint.erase()?;
    systemctl::run(&["daemon-reload"])?;
    Ok(())
}

/// Ends on Ctrl-C, on SIGTERM, or when the operator's connection drops.
fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// A terminal that has gone must not stop a rollback.
fn say(text: &str) {
    let _ = writeln!(io::stdout(), "{}", text.trim_end());
}
