//! Finds the controller's credentials. kube reads files without a bound, so each is tried first.

use std::error::Error;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

const MOST_MIB: u32 = 8;
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// From the kubeconfig at `path`, or else from where kubectl and a pod look.
pub(crate) async fn load(path: Option<&Path>) -> Result<Config, Box<dyn Error>> {
    let Some(path) = path else {
        let of_pod = ["token", "ca.crt", "namespace"].map(|it| Path::new(SERVICE_ACCOUNT).join(it));
        usual_kubeconfigs()
            .iter()
            .chain(&of_pod)
            .try_for_each(|it| refuse_endless(it))?;
        Kubeconfig::read().iter().try_for_each(check_named_files)?;
        return Ok(Config::infer().await?);
    };
    let content = holdfast_files::read(path, MOST_MIB)?;
    let file = match Kubeconfig::read_from(path) {
        Ok(file) => file,
        Err(error) => {
            // This says it better, if it finds the same fault.
            holdfast_files::yaml::parse::<Kubeconfig>(&holdfast_files::text(&content)?)?;
            return Err(error.into());
        }
    };
    check_named_files(&file)?;
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}

fn usual_kubeconfigs() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

fn check_named_files(file: &Kubeconfig) -> Result<(), String> {
    let clusters = file.clusters.iter().flat_map(|it| &it.cluster);
    let users = file.auth_infos.iter().flat_map(|it| &it.auth_info);
    let named = users
        .flat_map(|it| [&it.client_certificate, &it.client_key, &it.token_file])
        .chain(clusters.map(|it| &it.certificate_authority));
    named
        .flatten()
        .try_for_each(|it| refuse_endless(Path::new(it)))
}

/// Any other fault is kube's to report, if it needs the file.
fn refuse_endless(path: &Path) -> Result<(), String> {
    let is_endless = |kind| matches!(kind, ErrorKind::InvalidInput | ErrorKind::FileTooLarge);
    match holdfast_files::read(path, MOST_MIB) {
        // The usual way to say "no kubeconfig".
        Err(cause) if is_endless(cause.kind()) && path != Path::new("/dev/null") => {
            Err(format!("{}: {cause}", path.display()))
        }
        _ => Ok(()),
    }
}
