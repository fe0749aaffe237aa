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
use super::{Error, Status, bundle, client, doctor, render};
use crate::config::{Config, DEFAULT_PATH, Listen};
use crate::pool::PeerStatus;
use crate::site_api::Unwell;

/// The most that a namespace's name and a pod's have together.
const MAX_NAMES: usize = 63 + 253;

/// A question for the running hub. None needs the uplink.
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Show the uplink, the pool, the cache, the gates, the addresses, the certificates and the unwell pods.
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
    /// Restart a pod's containers in place. It keeps its address and its volumes.
    Restart {
        /// The pod's namespace.
        #[arg(short, long, default_value = "default")]
        namespace: String,
        /// The pod's name.
        pod: String,
        /// Where the hub is, and how to print.
        #[command(flatten)]
        options: Options,
    },
    /// Write an archive with the status, doctor's findings and the hub's log, and no secret.
    SupportBundle {
        /// The archive [default: holdfast-support-TIME.tar.gz]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Where the hub is, and how to print.
        #[command(flatten)]
        options: Options,
    },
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

/// All that `status` shows.
#[derive(Serialize)]
struct Overview {
    #[serde(flatten)]
    status: Status,
    peers: Vec<PeerStatus>,
    unwell: Unwell,
}

impl Command {
    /// Prints the answer.
    pub async fn run(self) -> Result<ExitCode, Error> {
        match self {
            Self::Status(options) => status(&options).await?,
            Self::ApplyChanges(options) => apply_changes(&options).await?,
            Self::Restart {
                namespace,
                pod,
                options,
            } => restart(namespace, &pod, &options).await?,
            Self::SupportBundle { output, options } => support_bundle(output, &options).await?,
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

impl Overview {
    async fn at(admin: SocketAddr) -> Result<Self, Error> {
        let (peers, unwell) =
            tokio::join!(client::get(admin, "/peers"), client::get(admin, "/unwell"));
        Ok(Self {
            peers: peers?,
            status: client::status_at(admin).await?,
            unwell: unwell.unwrap_or_else(|cause| Unwell {
                pods: Vec::new(),
                gaps: vec![format!("pods are not shown: {cause}")],
            }),
        })
    }

    fn text(&self) -> String {
        render::status(&self.status, &self.peers, Timestamp::now()) + &render::unwell(&self.unwell)
    }
}

async fn status(options: &Options) -> Result<(), Error> {
    let overview = Overview::at(options.admin()?).await?;
    options.print(&overview, || overview.text());
    Ok(())
}

async fn restart(namespace: String, pod: &str, options: &Options) -> Result<(), Error> {
    let state_dir = client::status_at(options.admin()?).await?.state_dir;
    // As `kubectl get -o name` prints it.
    let pod = pod.strip_prefix("pod/").unwrap_or(pod).to_owned();
    if namespace.len() + pod.len() > MAX_NAMES {
        return Err(Error::Refused("no pod has so long a name".into()));
    }
    let named = format!("{namespace}/{pod}");
    let outcome: Result<(), String> =
        socket::ask(&state_dir, &Question::Restart { namespace, pod }).await?;
    outcome.map_err(|words| Error::Refused(words.replace(char::is_control, "\u{fffd}")))?;
    options.print(&json!({"restarted": named}), || {
        format!("Restarted {named}.")
    });
    Ok(())
}

/// It is most needed when the hub is unwell, so a part that fails is replaced by the reason.
async fn support_bundle(output: Option<PathBuf>, options: &Options) -> Result<(), Error> {
    let named_by_time = Timestamp::now().strftime("holdfast-support-%Y%m%dT%H%M%SZ.tar.gz");
    let path = output.unwrap_or_else(|| named_by_time.to_string().into());
    let overview = async { Overview::at(options.admin()?).await }.await;
    let mut files = match overview {
        Ok(it) => vec![
            ("status.txt", it.text()),
            ("status.json", format!("{:#}", json!(it))),
        ],
        Err(cause) => vec![("status.txt", cause.to_string())],
    };
    let findings = findings(options).await.map(|it| render::findings(&it));
    files.push((
        "doctor.txt",
        findings.unwrap_or_else(|cause| cause.to_string()),
    ));
    files.push(("hub.log", bundle::hub_log()));
    if let Err(cause) = bundle::write(&path, &files) {
        return Err(Error::Bundle { path, cause });
    }
    let written = path.to_string_lossy();
    options.print(&json!({"path": written}), || format!("Wrote {written}"));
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

async fn findings(options: &Options) -> Result<Vec<Finding>, Error> {
    let mut findings: Vec<Finding> = match client::status_at(options.admin()?).await {
        Ok(status) => socket::ask(&status.state_dir, &Question::Findings).await?,
        Err(cause) => vec![Finding::new("hub", Grade::Missing, cause.to_string())],
    };
    findings.push(doctor::boot());
    Ok(findings)
}

async fn examine(options: &Options) -> Result<ExitCode, Error> {
    let findings = findings(options).await?;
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
    let is_pod = resource == "pods";
    let question = Question::Object {
        resource,
        path: name,
    };
    let shown: Option<Shown> = socket::ask(&state_dir, &question).await?;
    let shown = shown.ok_or(Error::NotCached(missing))?;
    if is_pod {
        let _ = writeln!(
            io::stderr(),
            "This is the cloud's last word; `kubectl` with site.kubeconfig shows the pod as it is now."
        );
    }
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
