//! The container images of real nodes, built from this machine's programs: no registry is in reach.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::tools::{self, output_of};

/// A shell and the usual commands. It is the sandbox image too.
pub(crate) const BUSYBOX: &str = "holdfast.local/busybox:1";

/// A real client-go elector. It is large, so only the nodes that need it get it.
pub(crate) const SCHEDULER: &str = "holdfast.local/kube-scheduler:1";

/// Returns an archive, in the format of `docker save`, of [`BUSYBOX`] and of one image
/// `holdfast.local/<name>:1` for each program, which is busybox with that program in `/bin`.
pub(crate) fn build(programs: &[(&str, PathBuf)]) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    let base = add_layer(&mut archive, &busybox_layer()?)?;
    let mut manifests = vec![add_image(&mut archive, BUSYBOX, &[&base])?];
    for (name, program) in programs {
        let mut layer = Builder::new(Vec::new());
        add_program(&mut layer, name, program)?;
        let layer = add_layer(&mut archive, &layer.into_inner()?)?;
        manifests.push(add_image(
            &mut archive,
            &format!("holdfast.local/{name}:1"),
            &[&base, &layer],
        )?);
    }
    finish(archive, &manifests)
}

/// Returns an archive of kubeadm's two add-ons, each given as its program and its tag, and of
/// curl, with which drills play other add-ons.
pub(crate) fn build_add_ons(kube_proxy: (&Path, &str), coredns: (&Path, &str)) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    let base = add_layer(&mut archive, &busybox_layer()?)?;
    let (mut proxy, mut dns) = (iptables_layer()?, Builder::new(Vec::new()));
    add_program(&mut proxy, "kube-proxy", kube_proxy.0)?;
    add_link(&mut proxy, "usr/local/bin/kube-proxy", "/bin/kube-proxy")?;
    add_program(&mut dns, "coredns", coredns.0)?;
    let (mut curl, mut manifests) = (Builder::new(Vec::new()), Vec::new());
    add_program(&mut curl, "curl", &tools::system("curl", "curl")?)?;
    for (name, layer, tag) in [
        ("curl", curl, "1"),
        ("kube-proxy", proxy, kube_proxy.1),
        ("coredns", dns, coredns.1),
    ] {
        let layer = add_layer(&mut archive, &layer.into_inner()?)?;
        let (tag, start) = (
            format!("holdfast.local/{name}:{tag}"),
            json!({"Entrypoint": [name]}),
        );
        manifests.push(add_image_with(&mut archive, &tag, &[&base, &layer], start)?);
    }
    finish(archive, &manifests)
}

/// What kube-proxy runs. iptables loads each kind of match from a library of its own.
fn iptables_layer() -> Result<Builder<Vec<u8>>> {
    let mut layer = Builder::new(Vec::new());
    add_program(
        &mut layer,
        "xtables",
        &tools::system("iptables-nft", "iptables")?,
    )?;
    add_program(&mut layer, "nft", &tools::system("nft", "nftables")?)?;
    for family in ["iptables", "ip6tables"] {
        for verb in ["", "-save", "-restore"] {
            add_link(&mut layer, &format!("bin/{family}{verb}"), "xtables")?;
        }
    }
    let matches = format!("/usr/lib/{}-linux-gnu/xtables", std::env::consts::ARCH);
    let mut files = libraries(&Path::new(&matches).join("libxt_statistic.so"))?;
    let listed = fs::read_dir(&matches).with_context(|| format!("cannot read {matches}"))?;
    files.extend(
        listed
            .flatten()
            .map(|file| file.path().display().to_string()),
    );
    for file in files {
        add_file(&mut layer, file.trim_start_matches('/'), &fs::read(&file)?)?;
    }
    Ok(layer)
}

fn add_link(layer: &mut Builder<Vec<u8>>, path: &str, target: &str) -> Result<()> {
    Ok(layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?)
}

/// Returns an archive of an image that holds one program, its libraries and nothing else.
pub(crate) fn build_bare(name: &str, program: &Path, tag: &str) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    let mut layer = Builder::new(Vec::new());
    add_program(&mut layer, name, program)?;
    let layer = add_layer(&mut archive, &layer.into_inner()?)?;
    let manifests = [add_image(&mut archive, tag, &[&layer])?];
    finish(archive, &manifests)
}

fn finish(mut archive: Builder<Vec<u8>>, manifests: &[serde_json::Value]) -> Result<Vec<u8>> {
    add_file(
        &mut archive,
        "manifest.json",
        &serde_json::to_vec(manifests)?,
    )?;
    Ok(archive.into_inner()?)
}

fn busybox_layer() -> Result<Vec<u8>> {
    let busybox = tools::system("busybox", "busybox-static")?;
    let mut layer = Builder::new(Vec::new());
    layer.append_data(
        &mut header(EntryType::Directory, 0o1777, 0),
        "tmp",
        std::io::empty(),
    )?;
    add_program(&mut layer, "busybox", &busybox)?;
    for applet in output_of(Command::new(&busybox).arg("--list"))?
        .lines()
        .filter(|name| *name != "busybox")
    {
        add_link(&mut layer, &format!("bin/{applet}"), "busybox")?;
    }
    Ok(layer.into_inner()?)
}

/// Adds a program with the shared libraries that it needs.
fn add_program(layer: &mut Builder<Vec<u8>>, name: &str, program: &Path) -> Result<()> {
    let read =
        |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    add_file(layer, &format!("bin/{name}"), &read(program)?)?;
    for library in libraries(program)? {
        add_file(
            layer,
            library.trim_start_matches('/'),
            &read(Path::new(&library))?,
        )?;
    }
    Ok(())
}

/// The shared libraries of a program, the dynamic loader among them.
fn libraries(program: &Path) -> Result<BTreeSet<String>> {
    let ldd = |program| output_of(Command::new("ldd").arg(program));
    let Ok(own) = ldd(program) else {
        // ldd fails on a static program.
        return Ok(BTreeSet::new());
    };
    // For a program that needs the loader and no library, ldd names nothing. The shell has the same
    // loader, on the one line that starts with a path.
    let shell = ldd(Path::new("/bin/sh"))?;
    let loader = shell
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    let words = own.split_whitespace().chain(loader);
    Ok(words
        .filter(|word| word.starts_with('/'))
        .map(str::to_owned)
        .collect())
}

/// Returns the layer's digest, which is also its name in the archive.
fn add_layer(archive: &mut Builder<Vec<u8>>, layer: &[u8]) -> Result<String> {
    let name = hex::encode(digest(&SHA256, layer));
    add_file(archive, &name, layer)?;
    Ok(name)
}

fn add_image(
    archive: &mut Builder<Vec<u8>>,
    tag: &str,
    layers: &[&str],
) -> Result<serde_json::Value> {
    let sleep = json!({"Cmd": ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]});
    add_image_with(archive, tag, layers, sleep)
}

/// `start` says what its containers run.
fn add_image_with(
    archive: &mut Builder<Vec<u8>>,
    tag: &str,
    layers: &[&str],
    mut start: serde_json::Value,
) -> Result<serde_json::Value> {
    start["Env"] = json!(["PATH=/bin"]);
    let digests: Vec<String> = layers
        .iter()
        .map(|layer| format!("sha256:{layer}"))
        .collect();
    let config = serde_json::to_vec(&json!({
        "os": "linux",
        "architecture": tools::go_architecture()?,
        "config": start,
        "rootfs": {"type": "layers", "diff_ids": digests},
    }))?;
    let name = format!("{}.json", hex::encode(digest(&SHA256, &config)));
    add_file(archive, &name, &config)?;
    Ok(json!({"Config": name, "RepoTags": [tag], "Layers": layers}))
}

fn add_file(archive: &mut Builder<Vec<u8>>, path: &str, content: &[u8]) -> Result<()> {
    Ok(archive.append_data(
        &mut header(EntryType::Regular, 0o755, content.len() as u64),
        path,
        content,
    )?)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_with_no_library_still_gets_its_loader() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (source, program) = (folder.path().join("bare.c"), folder.path().join("bare"));
        fs::write(&source, "void _start(void) { for (;;); }")?;
        output_of(
            Command::new("cc")
                .args(["-nostdlib", "-fPIE", "-pie", "-o"])
                .args([&program, &source]),
        )?;
        let found = Vec::from_iter(libraries(&program)?);
        assert!(
            matches!(&found[..], [loader] if loader.contains("/ld-")),
            "{found:?}"
        );
        Ok(())
    }
}
