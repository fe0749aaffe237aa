//! What an installation would add to this node.

use std::path::{Path, PathBuf};

use holdfast_proto::names::HUB_LABEL;

use super::error::Error;
use super::footprint::{Addition, Footprint};
use super::kubelet::{self, Environment, Kubelet};
use crate::config::{self, Config};
use crate::systemd::systemctl::{self, KUBELET};

const TEMPLATE: &str = include_str!("../../../deploy/packages/hub.yaml");
const KUBEADM_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const KUBELET_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/90-holdfast.conf";
const HUB_DROP_IN: &str = "/etc/systemd/system/holdfast-hub.service.d/10-state.conf";
const ENVIRONMENT: &str = "/etc/holdfast/environment";
/// systemd makes it for the unit, whatever `stateDir` says.
const UNIT_STATE_DIR: &str = "/var/lib/holdfast";
const UNIT_RUNTIME_DIR: &str = "/run/holdfast";
const HEADER: &str = "# Written by `holdfast-hub install`; `holdfast-hub uninstall` removes it.\n";
const HUB_KUBECONFIG: &str = "kubelet.kubeconfig";

pub(super) struct Plan {
    pub(super) config: Config,
    pub(super) rotated_certificate: PathBuf,
    pub(super) environment: Environment,
    pub(super) footprint: Footprint,
}

impl Plan {
    pub(super) fn make(kubelet: &Kubelet) -> Result<Self, Error> {
        let (config, new_config) = configuration(&kubelet.kubeconfig)?;
        let state_dir = &config.state_dir;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        if !state_dir.to_string_lossy().chars().all(is_plain) {
            return Err(Error::Unfit(format!(
                "stateDir {state_dir:?} cannot be named in a unit file; use only letters, digits and /._-"
            )));
        }
        let unit = systemctl::run(&["cat", KUBELET])?;
        let redirection = kubelet::drop_in(&unit, &state_dir.join(HUB_KUBECONFIG))
            .ok_or_else(|| Error::Unfit(format!("{KUBELET} has no ExecStart; mend its unit")))?;
        let drop_in = |path: &str, text: String| Addition {
            path: path.into(),
            content: format!("{HEADER}{text}"),
            is_private: path == ENVIRONMENT,
        };
        let mut state_dirs = vec![UNIT_STATE_DIR.into(), UNIT_RUNTIME_DIR.into()];
        let mut for_hub = Vec::from_iter(new_config);
        if state_dir != Path::new(UNIT_STATE_DIR) {
            let folder = state_dir.display();
            let text = format!(
                "[Unit]\nRequiresMountsFor={folder}\n\n[Service]\nReadWritePaths={folder}\n"
            );
            for_hub.push(drop_in(HUB_DROP_IN, text));
            state_dirs.push(state_dir.clone());
        }
        if !kubelet.environment.is_empty() {
            for_hub.push(drop_in(ENVIRONMENT, environment_file(&kubelet.environment)));
        }
        Ok(Self {
            environment: kubelet.environment.clone(),
            footprint: Footprint::new(
                kubelet.kubeconfig.clone(),
                for_hub,
                drop_in(KUBELET_DROP_IN, redirection),
                state_dirs,
            )?,
            rotated_certificate: kubelet.rotated_certificate.clone(),
            config,
        })
    }

    /// The kubeconfig that the hub writes for the kubelet.
    pub(super) fn hub_kubeconfig(&self) -> PathBuf {
        self.config.state_dir.join(HUB_KUBECONFIG)
    }

    pub(super) fn describe(&self) -> String {
        let mut text = String::from("The checks passed. The changes:\n");
        for file in self.footprint.files() {
            text += &format!("  add {}\n", file.path.display());
            let settings = (file.content.lines()).filter(|l| !l.is_empty() && !l.starts_with('#'));
            text.extend(settings.map(|line| match line.split_once('=') {
                Some((name, _)) if file.is_private => {
                    format!("      {name}, as the kubelet has it\n")
                }
                _ => format!("      {line}\n"),
            }));
        }
        let state_dir = self.config.state_dir.display();
        text + &format!(
            "  start the hub, which keeps its state in {state_dir}\n  restart the kubelet; pods keep running\n  label the Node {HUB_LABEL}=true, and replace the pods of kube-proxy, CoreDNS and the network plugin\n"
        )
    }
}

/// The operator's configuration, or else the defaults and a file that says so.
fn configuration(kubeconfig: &Path) -> Result<(Config, Option<Addition>), Error> {
    let path = Path::new(config::DEFAULT_PATH);
    if !path.exists() {
        let content = template_for(kubeconfig);
        let config = serde_saphyr::from_str(&content)
            .map_err(|cause| config::Error::new(path, cause.without_snippet().to_string()))?;
        let path = path.to_owned();
        return Ok((
            config,
            Some(Addition {
                path,
                content,
                is_private: false,
            }),
        ));
    }
    let config = Config::load(path)?;
    if !is_same_file(&config.kubeconfig, kubeconfig) {
        let (used, named) = (kubeconfig.display(), config.kubeconfig.display());
        let problem = format!("kubeconfig is {named}, but the kubelet uses {used}; name that");
        return Err(config::Error::new(path, problem).into());
    }
    Ok((config, None))
}

/// Within double quotes, systemd reads only these characters specially.
fn environment_file(environment: &Environment) -> String {
    let escape = |c: char| "\"\\`$".contains(c).then_some('\\').into_iter().chain([c]);
    let line = |(name, value): (&String, &String)| {
        let value = String::from_iter(value.chars().filter(|c| !c.is_control()).flat_map(escape));
        format!("{name}=\"{value}\"\n")
    };
    environment.iter().map(line).collect()
}

pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

fn template_for(kubeconfig: &Path) -> String {
    let quoted = serde_json::Value::from(kubeconfig.to_string_lossy());
    TEMPLATE.replace(KUBEADM_KUBECONFIG, &quoted.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Config {
        serde_saphyr::from_str(text).unwrap()
    }

    #[test]
    fn the_template_shows_the_real_defaults() {
        let uncommented: Vec<&str> = (TEMPLATE.lines())
            .map(|line| line.strip_prefix('#').unwrap_or(line))
            .collect();
        let defaults = read(&format!("kubeconfig: {KUBEADM_KUBECONFIG}"));
        for text in [TEMPLATE, &uncommented.join("\n")] {
            assert_eq!(format!("{:?}", read(text)), format!("{defaults:?}"));
        }
        assert_eq!(defaults.state_dir, Path::new(UNIT_STATE_DIR));
    }

    #[test]
    fn any_path_stays_a_path() {
        let path = Path::new("/srv/a: b #c/\"kubelet\".conf");
        assert_eq!(read(&template_for(path)).kubeconfig, path);
    }
}
