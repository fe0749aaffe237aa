//! One replica, put together.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::admin::Admin;
use crate::election::Election;
use crate::engine::Engine;
use crate::guard::{Guard, Keeper, WebhookUrl};
use crate::ipam::Grantor;
use crate::model::Purpose;
use crate::signer::{self, Signer};
use crate::site_leases::SiteLeaseController;
use crate::standby::Standby;
use crate::workloads::Workloads;
use crate::{Connection, Error, listener, site_dns};

/// The flags of `holdfast-ctrl run`.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    connection: Connection,
    /// This replica's name in the election; no two may share one [default: the host's name and a random suffix]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// Where the eviction webhook listens
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    webhook_listen: SocketAddr,
    /// How the API server reaches the webhook [default: port 443 of the Service holdfast-ctrl]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,
    /// Whether each node with a hub runs a copy of the cluster's CoreDNS
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    site_dns: bool,
    /// Who signs hubs' certificates
    #[arg(long, value_name = "WHO", value_enum, default_value_t)]
    hub_signer: Signer,
}

/// Runs a replica until it gets SIGTERM or SIGINT.
pub async fn run(settings: Settings) -> Result<(), Error> {
    let client = settings.connection.open().await?;
    let webhook_listener = listener::bind(settings.webhook_listen, "--webhook-listen").await?;
    let admin_listener = listener::bind(settings.admin_listen, "--admin-listen").await?;
    let handler = |kind| signal(kind).map_err(|error| Error::Setup(format!("signals: {error}")));
    let (mut terminate, mut interrupt) = (
        handler(SignalKind::terminate())?,
        handler(SignalKind::interrupt())?,
    );

    let namespace = settings.connection.namespace;
    let identity = settings.identity.unwrap_or_else(|| {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "holdfast-ctrl".to_owned());
        format!("{host}_{:08x}", fastrand::u32(..))
    });
    let mut election = Election::new(client.clone(), &namespace, identity);
    let mut engine = Engine::start(&client, Purpose::Run, election.leadership());
    let mut grantor = Grantor::start(&client, election.leadership(), &engine.relists);
    let mut steward =
        SiteLeaseController::start(&client, &namespace, election.leadership(), &engine.relists);
    let mut standby = Standby::start(&client, election.leadership(), &engine.relists);
    let mut workloads = Workloads::start(&client, election.leadership(), &engine.relists);
    let guard = Arc::new(Guard::new(client.clone(), engine.asker.clone()));
    let dns = site_dns::run(client.clone(), settings.site_dns, election.leadership());
    let has_own_signer = settings.hub_signer == Signer::Holdfast;
    if has_own_signer {
        engine.use_own_signer(&namespace);
    }
    let signing = signer::run(client.clone(), namespace.clone(), election.leadership());
    let keeper = Keeper::new(
        client,
        namespace,
        settings.webhook_url,
        election.leadership(),
    );
    let admin = Arc::new(Admin::new(&engine, guard.clone()));

    let listed = Notify::new();
    let control = async {
        loop {
            let outstanding = engine.pass().await;
            grantor.pass(&engine.model);
            steward.pass(&engine.model);
            standby.pass(&engine.model, engine.now());
            workloads.pass(&engine.model, engine.now());
            admin.handle_pass(&engine, outstanding.map(|objects| objects.len()));
            if engine.model.is_complete() {
                listed.notify_one();
            }
        }
    };
    // A replica that cannot see the cluster must not keep the lease from one that can.
    let campaign = async {
        listed.notified().await;
        election.campaign().await
    };
    let answer = {
        let admin = admin.clone();
        move |request: http::Request<_>| std::future::ready(admin.answer(request.uri().path()))
    };
    tokio::select! {
        () = control => {}
        never = campaign => match never {},
        never = keeper.run(&guard) => match never {},
        never = dns => match never {},
        never = signing, if has_own_signer => match never {},
        never = listener::serve(admin_listener, None, answer) => match never {},
        error = guard.clone().serve(webhook_listener) => return Err(error),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if let Err(cause) = election.resign().await {
        tracing::warn!("cannot give up the leader's lease: {cause}; it will run out");
    }
    Ok(())
}
