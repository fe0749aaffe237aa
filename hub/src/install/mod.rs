//! Puts the hub between a joined node's kubelet and the API server, and takes it out again.
//!
//! Installing only adds files, so removing them restores the node exactly.

mod checks;
mod error;
mod footprint;
mod kubelet;
mod plan;

use std::io::{self, Write};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

pub use self::error::Error;
use self::footprint::Footprint;
use self::kubelet::Kubelet;
use self::plan::Plan;
use crate::inspect::{self, Heartbeat};
use crate::systemd::systemctl::{self, HUB, KUBELET, property};

const POLL: Duration = Duration::from_millis(250);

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
                say("The hub is installed already. `holdfast-hub doctor` checks it.");
                return Ok(());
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
        checks::before_install(&plan).await?;
        say(&plan.describe());
        if self.dry_run {
            say("This was a dry run: nothing has changed.");
            return Ok(());
        }
        let interrupted = interruption().map_err(|cause| Error::Unfit(cause.to_string()))?;
        let mut footprint = plan.footprint.clone();
        let outcome = tokio::select! {
            outcome = self.apply(&plan, &mut footprint) => outcome,
            () = interrupted => Err(Error::Unfit("interrupted".into())),
        };
        let Err(cause) = outcome else {
            say("The kubelet now renews its lease through the hub. Next: holdfast-hub doctor");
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
        let kubelet_runs = Kubelet::find().is_ok();
        if kubelet_runs && !self.force {
            checks::before_uninstall(&footprint.kubeconfig).await?;
        }
        say(&footprint.describe_removal());
        say(
            "Containers that started under the hub reach the API server through it. Restart those that use the API.",
        );
        if self.dry_run {
            say("This was a dry run: nothing has changed.");
            return Ok(());
        }
        undo(&footprint, property(KUBELET, "ActiveState")? != "inactive")?;
        say("The node is as it was before `holdfast-hub install`.");
        Ok(())
    }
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
