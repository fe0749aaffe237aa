//! How the kubelet runs now, and the drop-in that leads it to the hub.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::Error;
use crate::config::proxy;
use crate::node_credential::NAME_VARIABLE;
use crate::systemd::systemctl::{self, HUB, KUBELET};

const WITH_OWN_KUBELET: [&str; 6] = [
    "k3s-agent",
    "k3s",
    "rke2-agent",
    "rke2-server",
    "k0sworker",
    "snap.microk8s.daemon-kubelite",
];
const KUBEADM_VARIABLE: &str = "KUBELET_KUBECONFIG_ARGS";

/// What the hub must know of the kubelet's surroundings, as its own variables.
pub(super) type Environment = BTreeMap<String, String>;

/// The running kubelet's own word on its files.
pub(super) struct Kubelet {
    pub(super) kubeconfig: PathBuf,
    /// Where it keeps the client certificate that it rotates.
    pub(super) rotated_certificate: PathBuf,
    pub(super) environment: Environment,
}

impl Kubelet {
    pub(super) fn find() -> Result<Self, Error> {
        let process = Path::new("/proc").join(systemctl::property(KUBELET, "MainPID")?);
        let (Ok(line), Ok(folder)) = (
            crate::small_file::read_lossy(&process.join("cmdline")),
            fs::read_link(process.join("cwd")),
        ) else {
            return Err(Error::Unfit(why_not_running()));
        };
        let arguments: Vec<&str> = line.split('\0').collect();
        let kubeconfig = flag(&arguments, "--kubeconfig").ok_or_else(|| {
            Error::Unfit(format!(
                "the main process of {KUBELET} has no --kubeconfig; see \"Other layouts\" in install-edge.md"
            ))
        })?;
        let certificates = flag(&arguments, "--cert-dir").unwrap_or("/var/lib/kubelet/pki");
        let variables = crate::small_file::read_lossy(&process.join("environ")).unwrap_or_default();
        let variables = variables.split('\0').filter_map(|it| it.split_once('='));
        let of_proxy = variables.filter(|(name, _)| proxy::VARIABLES.as_flattened().contains(name));
        let name = flag(&arguments, "--hostname-override").map(|name| (NAME_VARIABLE, name));
        Ok(Self {
            environment: of_proxy
                .chain(name)
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            kubeconfig: folder.join(kubeconfig),
            rotated_certificate: folder.join(certificates).join("kubelet-client-current.pem"),
        })
    }
}

fn why_not_running() -> String {
    let runs =
        |unit: &&str| systemctl::property(unit, "ActiveState").is_ok_and(|state| state == "active");
    match WITH_OWN_KUBELET.into_iter().find(runs) {
        Some(unit) => format!(
            "{unit} runs this node's kubelet itself, so no drop-in can lead it to the hub; see \"Other layouts\" in install-edge.md"
        ),
        None => format!("{KUBELET} is not running; join this node to its cluster first"),
    }
}

/// The last one counts, as it does for the kubelet.
fn flag<'a>(arguments: &[&'a str], name: &str) -> Option<&'a str> {
    (0..arguments.len())
        .rev()
        .find_map(|at| match arguments[at].strip_prefix(name)? {
            "" => arguments.get(at + 1).copied(),
            rest => rest.strip_prefix('='),
        })
        .filter(|value| !value.is_empty())
}

/// `unit` is the kubelet's unit with its drop-ins, as `systemctl cat` prints it.
pub(super) fn drop_in(unit: &str, kubeconfig: &Path) -> Option<String> {
    // With a bootstrap kubeconfig, a kubelet whose certificate has expired would not start offline.
    let flags = format!(
        "--kubeconfig={} --bootstrap-kubeconfig=",
        kubeconfig.display()
    );
    let command = command(unit)?;
    let setting = if command.contains(&format!("${KUBEADM_VARIABLE}")) {
        format!("Environment=\"{KUBEADM_VARIABLE}={flags}\"")
    } else {
        format!("ExecStart=\nExecStart={command} {flags}")
    };
    // Not Requires, which would restart the kubelet whenever the hub restarts.
    Some(format!(
        "[Unit]\nWants={HUB}\nAfter={HUB}\n\n[Service]\n{setting}\n"
    ))
}

fn command(unit: &str) -> Option<String> {
    let lines: Vec<&str> = (unit.lines().map(str::trim))
        .filter(|line| !line.starts_with(['#', ';']))
        .collect();
    let joined = lines.join("\n").replace("\\\n", " ");
    let command = joined.lines().rev().find_map(|line| {
        let (key, value) = line.split_once('=')?;
        (key.trim() == "ExecStart").then_some(value.trim())
    });
    command.filter(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_flag_counts_in_either_spelling() {
        for (line, expected) in [
            ("kubelet --kubeconfig=/a", Some("/a")),
            ("kubelet --kubeconfig=/a --kubeconfig /b -v=2", Some("/b")),
            ("kubelet --bootstrap-kubeconfig=/a --kubeconfigs=/b", None),
            ("kubelet --kubeconfig=/a --kubeconfig=", None),
            ("kubelet --kubeconfig", None),
        ] {
            let arguments: Vec<&str> = line.split(' ').collect();
            assert_eq!(flag(&arguments, "--kubeconfig"), expected, "{line}");
        }
    }

    #[test]
    fn kubeadms_command_is_left_alone() {
        let unit = "[Service]\nExecStart=/usr/bin/kubelet\n\n# 10-kubeadm.conf\n[Service]\nExecStart=\n\
            ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS\n";
        let text = drop_in(unit, Path::new("/s/k")).unwrap();
        assert!(text.ends_with(
            "[Service]\nEnvironment=\"KUBELET_KUBECONFIG_ARGS=--kubeconfig=/s/k --bootstrap-kubeconfig=\"\n"
        ));
    }

    #[test]
    fn another_command_is_repeated_with_the_flags_last() {
        let unit = "[Service]\r\nExecStartPre=/bin/true\r\nExecStart = /opt/kubelet\\\r\n  # why\r\n  --kubeconfig=/old\r\n#ExecStart=/gone\r\n";
        let text = drop_in(unit, Path::new("/s/k")).unwrap();
        assert!(text.ends_with(
            "ExecStart=\nExecStart=/opt/kubelet --kubeconfig=/old --kubeconfig=/s/k --bootstrap-kubeconfig=\n"
        ));
        assert_eq!(drop_in("[Service]\nExecStart=\n", Path::new("/s/k")), None);
    }
}
