//! Calls a Service from a node, as a till would, and records each outcome.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::recorder::Recorder;
use crate::Cluster;
use crate::drill::history::{Call, Event};

/// Prints the status of each call to `$1`, which is 000 if there was none within a second.
const SCRIPT: &str = r#"while sleep 0.25; do
    curl --silent --noproxy '*' --max-time 1 --output /dev/null --write-out '%{http_code}\n' "$1"
done"#;
const START_AGAIN: Duration = Duration::from_secs(1);

/// The calls end with their host's power, and begin again with it.
pub(super) async fn keep_calling(
    cluster: Cluster,
    host: String,
    call: Call,
    url: String,
    recorder: Arc<Recorder>,
) {
    loop {
        let mut command = cluster.command(&host, "sh");
        command.args(["-c", SCRIPT, "sh", &url]);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        if let Ok(mut child) = command.stderr(Stdio::null()).spawn()
            && let Some(output) = child.stdout.take()
        {
            let mut lines = BufReader::new(output).lines();
            while let Ok(Some(status)) = lines.next_line().await {
                let answered = matches!(status.parse::<u16>(), Ok(200..500));
                recorder.record(Event::Called(call.clone(), answered));
            }
        }
        recorder.record(Event::Called(call.clone(), false));
        tokio::time::sleep(START_AGAIN).await;
    }
}
