//! What real Helm makes of the chart.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Runs a script in the repository's root, with Helm on `PATH`.
fn sh(script: &str) -> Result<String> {
    let helm = holdfast_testbed::helm()?;
    let output = Command::new("sh")
        .args(["-ec", &format!("PATH=${{HELM%/*}}:$PATH; {script}")])
        .env("HELM", helm)
        .current_dir(repository())
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{complaint}");
    Ok(String::from_utf8(output.stdout)?)
}

fn objects(yaml: &str) -> Result<Vec<Value>> {
    let mut objects = serde_saphyr::from_multiple::<Value>(yaml)?;
    objects.retain(|object| !object.is_null());
    objects.iter_mut().for_each(drop_zero_fractions);
    Ok(objects)
}

/// The schemas' bounds are written `1024.0`, which Helm passes on as `1024`.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        _ => {
            if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
                *value = json!(whole as i64);
            }
        }
    }
}

fn render(flags: &str) -> Result<Vec<Value>> {
    objects(&sh(&format!(
        "helm template holdfast deploy/helm/holdfast --kube-version 1.31.0 -n holdfast-system {flags}"
    ))?)
}

fn first<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.with_context(|| format!("there is no {kind}"))
}

/// Objects are compared, since Helm's versions fold lines differently.
#[test]
fn the_plain_manifest_has_not_drifted_from_the_chart() -> Result<()> {
    let path = repository().join("deploy/holdfast.yaml");
    let generated = sh("scripts/plain-manifest.sh")?;
    if std::env::var_os("HOLDFAST_REGENERATE").is_some() {
        fs::write(&path, &generated)?;
    }
    assert!(
        objects(&generated)? == objects(&fs::read_to_string(path)?)?,
        "deploy/holdfast.yaml is out of date; run `make manifests`"
    );
    Ok(())
}

#[test]
fn the_chart_installs_the_rules_that_the_drills_run_under() -> Result<()> {
    let installed = render("")?;
    let rules = objects(&sh(
        "for file in deploy/manifests/*.yaml; do echo ---; cat $file; done",
    )?)?;
    first(&rules, "ValidatingAdmissionPolicy")?;
    for mut rule in rules.into_iter().filter(|rule| rule["kind"] != "Namespace") {
        rule["metadata"]["labels"]["app.kubernetes.io/name"] = json!("holdfast");
        assert!(installed.contains(&rule), "{rule}");
    }
    Ok(())
}

#[test]
fn a_packaged_chart_is_whole_and_has_the_version_of_the_programs() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, version) = (folder.path().display(), env!("CARGO_PKG_VERSION"));
    let packaged = objects(&sh(&format!(
        "helm lint --strict -n holdfast-system deploy/helm/holdfast >&2
         scripts/package-chart.sh example.test/ctrl '{folder}' >&2
         cd '{folder}'
         helm template holdfast holdfast-{version}.tgz --kube-version 1.31.0 -n holdfast-system"
    ))?)?;
    assert!(packaged == render("--set image.repository=example.test/ctrl")?);
    let plain = objects(&fs::read_to_string(format!("{folder}/holdfast.yaml"))?)?;
    for objects in [packaged, plain] {
        assert_eq!(
            first(&objects, "Deployment")?["spec"]["template"]["spec"]["containers"][0]["image"],
            format!("example.test/ctrl:{version}")
        );
    }
    Ok(())
}

#[test]
fn another_namespace_replaces_the_usual_one_everywhere() -> Result<()> {
    let text = json!(render("-n 2026")?).to_string();
    assert!(text.contains(r#""namespace":"2026""#));
    assert!(text.contains("system:serviceaccount:2026:holdfast-ctrl"));
    assert!(!text.contains("holdfast-system") && !text.contains(r#"":2026"#));
    Ok(())
}

#[test]
fn each_value_takes_effect_and_text_stays_text() -> Result<()> {
    let digest = format!("sha256:{}", "0".repeat(64));
    let odd = "a: \"b\"\n{{ c }} #d";
    let values = json!({
        "image": {"repository": "example.test:5000/ctrl", "digest": digest, "pullPolicy": "Never"},
        "imagePullSecrets": [{"name": "pull"}],
        "replicas": 3,
        "nodeRequirements": [{"key": "site", "operator": "DoesNotExist"}],
        "nodeSelector": {"cloud": "true"},
        "tolerations": [],
        "priorityClassName": "high",
        "resources": {"limits": {"memory": "1Gi"}},
        "podAnnotations": {"note": odd},
        "podLabels": {"team": "edge", "app.kubernetes.io/component": "other"},
        "extraArgs": [odd],
        "extraEnv": [{"name": "RUST_LOG", "value": odd}],
        "keepCustomResources": true,
        "uninstallJob": "always",
        "nodeDeleters": ["system:serviceaccount:capi:manager"],
    });
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    let objects = render(&format!("--values '{}'", file.path().display()))?;

    for kind in ["Deployment", "Job"] {
        let pod = &first(&objects, kind)?["spec"]["template"]["spec"];
        for key in ["imagePullSecrets", "nodeSelector", "priorityClassName"] {
            assert_eq!(pod[key], values[key]);
        }
        assert_eq!(pod["tolerations"], Value::Null);
        let required =
            &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(
            required["nodeSelectorTerms"][0]["matchExpressions"],
            json!([
                {"key": holdfast_proto::names::POOL_LABEL, "operator": "DoesNotExist"},
                values["nodeRequirements"][0],
            ])
        );
        let container = &pod["containers"][0];
        assert_eq!(
            container["image"],
            format!("example.test:5000/ctrl@{digest}")
        );
        assert_eq!(container["imagePullPolicy"], "Never");
        assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
        assert_eq!(container["env"], values["extraEnv"]);
    }
    let deployment = &first(&objects, "Deployment")?["spec"];
    let pod = &deployment["template"];
    assert_eq!(deployment["replicas"], 3);
    assert_eq!(pod["spec"]["containers"][0]["args"][2], odd);
    assert_eq!(pod["metadata"]["annotations"], values["podAnnotations"]);
    assert_eq!(pod["metadata"]["labels"]["team"], "edge");
    assert_eq!(
        pod["metadata"]["labels"]["app.kubernetes.io/component"],
        "controller"
    );
    let definition = &first(&objects, "CustomResourceDefinition")?["metadata"];
    assert_eq!(definition["annotations"]["helm.sh/resource-policy"], "keep");
    let named = |it: &&Value| it["metadata"]["name"] == "holdfast-node-deletion";
    let policy = objects
        .iter()
        .find(named)
        .context("there is no such policy")?;
    assert_eq!(
        policy["spec"]["variables"][0]["expression"],
        values["nodeDeleters"].to_string()
    );
    Ok(())
}

#[test]
fn only_a_controller_that_signs_has_the_rights_for_it() -> Result<()> {
    let signs = |objects: &[Value]| {
        objects
            .iter()
            .any(|it| it["metadata"]["name"] == "holdfast-hub-signer")
    };
    assert!(!signs(&render("")?));
    let objects = render("--set hubSigner=holdfast,siteDNS=false")?;
    let pod = &first(&objects, "Deployment")?["spec"]["template"]["spec"];
    let arguments = [
        "run",
        "--namespace=holdfast-system",
        "--site-dns=false",
        "--hub-signer=holdfast",
    ];
    assert!(signs(&objects));
    assert_eq!(pod["containers"][0]["args"], json!(arguments));
    Ok(())
}

#[test]
fn rendered_manifests_hold_nothing_that_uninstalls() -> Result<()> {
    let text = json!(render("")?).to_string();
    assert!(
        text.contains("holdfast-ctrl")
            && !text.contains("uninstall")
            && !text.contains("helm.sh/hook")
    );
    Ok(())
}

#[test]
fn a_mistake_is_refused_by_name() {
    for (flags, named) in [
        ("--set replicaCount=3", "replicaCount"),
        ("--set replicas=0", "replicas"),
        ("--set image.repository=example.test/ctrl:1", "repository"),
        ("--set image.digest=latest", "digest"),
        ("--set resources.limit.memory=1Gi", "limit"),
        ("--set 'nodeRequirements[0].key=site'", "operator"),
        (
            "--set 'nodeDeleters={kube-system/autoscaler}'",
            "nodeDeleters",
        ),
        ("--set uninstallJob=true", "uninstallJob"),
        ("-n default", "--namespace holdfast-system"),
        ("--kube-version 1.30.0", "1.31"),
    ] {
        let complaint = render(flags).unwrap_err().to_string();
        assert!(complaint.contains(named), "{flags}: {complaint}");
    }
}
