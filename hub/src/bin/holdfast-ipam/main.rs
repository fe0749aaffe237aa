//! `holdfast-ipam`: the CNI IPAM plugin. It passes each call to the node's hub.
//!
//! It runs for every sandbox, so it starts no runtime and no thread.

mod call;
mod failure;
mod host_link;
mod hub;

use std::io::{self, Read, Write};
use std::process::ExitCode;

use holdfast_core::ipam::IpConfig;
use holdfast_hub::ipam::protocol::{LONGEST_LINE, Reply, Request};
use serde_json::{Value, json};

use crate::call::{Network, VERSIONS};
use crate::failure::{Code, Failure};

fn main() -> ExitCode {
    let variable = |name: &str| std::env::var(name).ok().filter(|it| !it.is_empty());
    let mut version = VERSIONS[VERSIONS.len() - 1].to_owned();
    let (output, code) = match run(&variable, &mut version) {
        Ok(result) => (result, ExitCode::SUCCESS),
        Err(failure) => (Some(failure.to_json(&version)), ExitCode::FAILURE),
    };
    match output.map_or(Ok(()), |it| writeln!(io::stdout(), "{it}")) {
        Ok(()) => code,
        Err(_) => ExitCode::FAILURE,
    }
}

/// Sets `version` to the caller's as soon as that is known.
fn run(variable: call::Environment, version: &mut String) -> Result<Option<Value>, Failure> {
    let Some(command) = variable("CNI_COMMAND") else {
        let about = concat!("holdfast-ipam ", env!("CARGO_PKG_VERSION"));
        return Err(Code::Environment.because(format!(
            "CNI_COMMAND is not set: {about} is a CNI IPAM plugin; name it as ipam.type in a network configuration"
        )));
    };
    let mut input = Vec::new();
    let reading = io::stdin().take(LONGEST_LINE).read_to_end(&mut input);
    reading.map_err(|cause| Code::Io.because(format!("cannot read standard input: {cause}")))?;
    let document = serde_json::from_slice::<Value>(&input);
    if let Some(asked) = document
        .as_ref()
        .ok()
        .and_then(|it| it["cniVersion"].as_str())
    {
        asked.clone_into(version);
    }
    if command == "VERSION" {
        return Ok(Some(
            json!({"cniVersion": version, "supportedVersions": VERSIONS}),
        ));
    }
    let network = Network::parse(document.map_err(|cause| {
        Code::Undecodable.because(format!("the network configuration is not JSON: {cause}"))
    })?)?;
    let request = network.request(&command, variable)?;
    let not_now = match request {
        Request::Status => Code::Unavailable,
        _ => Code::TryAgainLater,
    };
    if let Request::Delete(attachment, _) = &request
        && host_link::is_needed(&network, attachment)
    {
        host_link::remove(attachment);
    }
    let ip_configs = match hub::ask(&network.ipam.run_dir, &request) {
        Ok(Reply::Done(ip_configs)) => ip_configs,
        // The hub notices by itself that the sandbox is gone, and its teardown need not wait.
        Err(_) | Ok(Reply::DiskFailure(_)) if matches!(request, Request::Delete(..)) => Vec::new(),
        Ok(Reply::DiskFailure(cause)) if not_now != Code::Unavailable => {
            return Err(Code::Io.because(cause));
        }
        Err(cause) | Ok(Reply::Later(cause) | Reply::DiskFailure(cause)) => {
            return Err(not_now.because(cause));
        }
        Ok(Reply::Unknown) => {
            return Err(Code::UnknownContainer.because("the hub has no address for this interface"));
        }
    };
    match request {
        Request::Add {
            attachment, netns, ..
        }
        | Request::AddAt {
            attachment, netns, ..
        } => {
            if host_link::is_needed(&network, &attachment) {
                host_link::add(&network, &attachment, &netns, &ip_configs).map_err(|cause| {
                    Code::Io.because(format!("cannot link the pod to its host: {cause}"))
                })?;
            }
            Ok(Some(result(&network, &ip_configs)))
        }
        Request::Check(_) => check(&network, &ip_configs).map(|()| None),
        _ => Ok(None),
    }
}

fn with_prefix(ip_config: &IpConfig) -> String {
    format!("{}/{}", ip_config.address, ip_config.prefix_length)
}

fn result(network: &Network, ip_configs: &[IpConfig]) -> Value {
    let ips = ip_configs.iter().map(|ip_config| {
        let mut ip = json!({"address": with_prefix(ip_config), "gateway": ip_config.gateway});
        if network.cni_version.starts_with("0.") {
            ip["version"] = json!(if ip_config.address.is_ipv4() {
                "4"
            } else {
                "6"
            });
        }
        ip
    });
    // One file can then serve pools of either family: a route needs an address of its own family.
    let routes = network.ipam.routes.iter().filter(|route| {
        let ipv4 = route.dst.addr().is_ipv4();
        ip_configs
            .iter()
            .any(|ip_config| ip_config.address.is_ipv4() == ipv4)
    });
    json!({
        "cniVersion": network.cni_version,
        "ips": ips.collect::<Vec<_>>(),
        "routes": routes.collect::<Vec<_>>(),
        "dns": network.ipam.dns,
    })
}

fn check(network: &Network, ip_configs: &[IpConfig]) -> Result<(), Failure> {
    let Some(previous) = &network.prev_result else {
        return Ok(());
    };
    let listed = previous["ips"].as_array().into_iter().flatten();
    let listed: Vec<ipnet::IpNet> = listed
        .filter_map(|ip| ip["address"].as_str()?.parse().ok())
        .collect();
    let missing = |ip_config: &&IpConfig| listed.iter().all(|it| it.addr() != ip_config.address);
    match ip_configs.iter().find(missing) {
        Some(ip_config) => Err(Code::Mismatch.because(format!(
            "the hub assigned {}, which prevResult lacks",
            with_prefix(ip_config)
        ))),
        None => Ok(()),
    }
}
