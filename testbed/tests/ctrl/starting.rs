//! A replica that cannot work says why in one line, and exits.

use anyhow::{Result, ensure};
use holdfast_testbed::{API_ADDRESSES, CLOUD};
use k8s_openapi::ByteString;
use serde_json::json;

use crate::caller::WAIT_TIMEOUT;
use crate::stage::Stage;

const SECRET: &str = "never-to-be-printed";

fn kubeconfig(authority: &str) -> String {
    let server = format!("https://{}", API_ADDRESSES[0]);
    let cluster =
        json!({"server": server, "certificate-authority-data": ByteString(authority.into())});
    let config = json!({
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": SECRET}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    config.to_string()
}

#[tokio::test]
async fn bad_settings_get_one_line_with_the_remedy() -> Result<()> {
    let stage = Stage::shared().await?;
    let fails = async |arguments: &[&str], words: &str| {
        let mut command = stage.cluster.command(CLOUD, "holdfast-ctrl");
        let output =
            tokio::time::timeout(WAIT_TIMEOUT, command.arg("run").args(arguments).output())
                .await??;
        let said = String::from_utf8(output.stderr)?;
        let clear = said.lines().count() == 1 && said.contains(words) && !said.contains(SECRET);
        ensure!(
            clear && !output.status.success(),
            "expected {words:?}, got {said}"
        );
        Ok(())
    };
    let path = stage.cluster.dir().join("bad.kubeconfig");
    let flags = ["--kubeconfig", &path.to_string_lossy()].map(str::to_owned);
    let flags = [flags[0].as_str(), &flags[1]];
    fails(&flags, "No such file").await?;
    fails(&["--kubeconfig", "/dev/null"], "a device").await?;
    std::fs::File::create(path.with_file_name("huge"))?.set_len(9 << 20)?;
    let stranger = rcgen::generate_simple_self_signed(["stranger".to_owned()])?
        .cert
        .pem();
    for (text, words) in [
        (
            format!("users:\n- user: {{token: {SECRET}\n- ["),
            "pass a working kubeconfig",
        ),
        (
            "users: []\nusers: []".to_owned(),
            "users: the key is given a second time",
        ),
        (
            "users: [{name: it, user: {tokenFile: huge}}]".to_owned(),
            "huge: it is larger than 8 MiB",
        ),
        (kubeconfig(&stranger), "invalid peer certificate"),
        (kubeconfig(stage.cluster.ca_pem()), "Unauthorized"),
    ] {
        std::fs::write(&path, text)?;
        fails(&flags, words).await?;
    }
    // The first replica has this port.
    crate::caller::eventually("the first replica to listen", || {
        stage.ask_replica(0, "/healthz")
    })
    .await?;
    let taken = [
        "--webhook-listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:8080",
    ];
    fails(&taken, "free the port or change --admin-listen").await
}
