//! The commands.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::contents::{Entry, Shown};
use super::finding::{Finding, Grade};
use super::socket::{self, Question};
use super::{Error, Status, client, doctor, render};
use crate::config::{Config, DEFAULT_PATH, Listen};
use crate::pool::PeerStatus;

/// A question for the running hub. None needs the uplink.
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Show the uplink, the pool, the cache, the gates, the addresses and the certificates.
    Status(Options),
    /// Say whether this node will survive a reboot without the cloud; exit with 1 if not.
    Doctor(Options),
    /// List what is cached, or show one object. A Secret's data is never shown.
    Cache {
        /// List the objects of this resource, such as pods or configmaps.
        resource: Option<String>,
        /// Show this object, given as NAME or NAMESPACE/NAME.
        name: Option<String>,
        /// Where the hub is, and how to print.
        #[command(flatten)]
        options: Options,
    },
    /// Let the cloud's changes through although the uplink has not held. This may stop pods.
    ApplyChanges(Options),
}

/// What all the commands take.
#[derive(clap::Args, Debug)]
pub struct Options {
    /// The hub's configuration file, if it is not /etc/holdfast/hub.yaml.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct WithPeers<'a> {
    #[serde(flatten)]
    status: &'a Status,
    peers: &'a [PeerStatus],
}

impl Command {
    /// Prints the answer.
    pub async fn run(self) -> Result<ExitCode, Error> {
        match self {
            Self::Status(options) => status(&options).await?,
            Self::ApplyChanges(options) => apply_changes(&options).await?,
            Self::Doctor(options) => return examine(&options).await,
            Self::Cache {
                resource,
                name,
                options,
            } => cache(resource, name, &options).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Options {
    fn admin(&self) -> Result<SocketAddr, Error> {
        let default = Some(Path::new(DEFAULT_PATH)).filter(|path| path.exists());
        Ok(match self.config.as_deref().or(default) {
            Some(path) => Config::load(path)?.listen.admin,
            None => Listen::default().admin,
        })
    }

    fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        let output = match self.json {
            true => serde_json::to_string_pretty(value).unwrap_or_default(),
            false => text(),
        };
        // The reader may be `head`.
        let _ = writeln!(io::stdout(), "{}", output.trim_end());
    }
}

async fn status(options: &Options) -> Result<(), Error> {
    let admin = options.admin()?;
    let peers: &Vec<PeerStatus> = &client::get(admin, "/peers").await?;
    let status = &client::status_at(admin).await?;
    options.print(&WithPeers { status, peers }, || {
        render::status(status, peers, Timestamp::now())
    });
    Ok(())
}

async fn apply_changes(options: &Options) -> Result<(), Error> {
    let state_dir = client::status_at(options.admin()?).await?.state_dir;
    let were_deferred: bool = socket::ask(&state_dir, &Question::ApplyChanges).await?;
    options.print(
        &json!({"wereDeferred": were_deferred}),
        || match were_deferred {
            true => {
                "For the rest of this outage, the cloud's changes apply whenever the uplink is up."
                    .into()
            }
            false => "No changes are deferred.".into(),
        },
    );
    Ok(())
}

async fn examine(options: &Options) -> Result<ExitCode, Error> {
    let mut findings: Vec<Finding> = match client::status_at(options.admin()?).await {
        Ok(status) => socket::ask(&status.state_dir, &Question::Findings).await?,
        Err(cause) => vec![Finding::new("hub", Grade::Missing, cause.to_string())],
    };
    findings.push(doctor::boot());
    let worst = findings.iter().map(|finding| finding.grade).max();
    let survives = worst < Some(Grade::Missing);
    options.print(&json!({"survives": survives, "findings": findings}), || {
        render::findings(&findings)
    });
    Ok(if survives {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn cache(
    resource: Option<String>,
    name: Option<String>,
    options: &Options,
) -> Result<(), Error> {
    let state_dir = client::status_at(options.admin()?).await?.state_dir;
    let mut entries: Vec<Entry> = socket::ask(&state_dir, &Question::Entries).await?;
    let Some(typed) = resource else {
        options.print(&entries, || render::views(&entries, Timestamp::now()));
        return Ok(());
    };
    let resource = plural(&typed, &entries)?;
    entries.retain(|entry| entry.resource == resource);
    let Some(name) = name else {
        options.print(&entries, || render::objects(&entries, Timestamp::now()));
        return Ok(());
    };
    let missing = format!(
        "{name:?} is not among the cached {resource}; `holdfast-hub cache {resource}` lists their names"
    );
    let question = Question::Object {
        resource,
        path: name,
    };
    let shown: Option<Shown> = socket::ask(&state_dir, &question).await?;
    let shown = shown.ok_or(Error::NotCached(missing))?;
    if !shown.is_whole {
        let _ = writeln!(
            io::stderr(),
            "It is cached as protobuf; these are its main fields."
        );
    }
    options.print(&shown.object, || format!("{:#}", shown.object));
    Ok(())
}

/// Takes a singular or a kind too, as kubectl does.
fn plural(typed: &str, entries: &[Entry]) -> Result<String, Error> {
    let lower = typed.to_lowercase();
    let spellings = ["", "s", "es"].map(|ending| format!("{lower}{ending}"));
    let known = entries
        .iter()
        .find(|entry| spellings.contains(&entry.resource));
    known.map(|entry| entry.resource.clone()).ok_or_else(|| {
        Error::NotCached(format!(
            "no resource {typed:?} is cached; `holdfast-hub cache` alone lists those that are"
        ))
    })
}
