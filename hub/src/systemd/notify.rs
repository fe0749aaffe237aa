//! What the hub tells systemd of its health.

use sd_notify::NotifyState;

/// Tells systemd that the kubelet may start, and then feeds its watchdog while `is_healthy`.
pub(crate) async fn attend(is_healthy: impl Fn() -> bool) {
    notify(&[NotifyState::Ready]);
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        if is_healthy() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 4).await;
    }
}

pub(super) fn notify(states: &[NotifyState<'_>]) {
    if let Err(cause) = sd_notify::notify(states) {
        tracing::debug!(%cause, "cannot notify systemd");
    }
}
