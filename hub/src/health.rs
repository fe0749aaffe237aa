//! Whether the hub must be restarted. Asking takes no lock that a client's work may hold.

use crate::heartbeat::ProxyEnd;
use crate::supervisor;
use crate::threads::Pulse;

#[derive(Clone)]
pub(crate) struct Vitals {
    pub(crate) heartbeat: ProxyEnd,
    pub(crate) kubelets_thread: Pulse,
}

impl Vitals {
    pub(crate) fn problem(&self) -> Option<String> {
        if let Some(task) = supervisor::ended() {
            Some(format!("the task {task:?} has ended"))
        } else if !self.heartbeat.pool_is_ticking() {
            Some("the pool's task is stuck".into())
        } else if !self.kubelets_thread.is_beating() {
            Some("the thread that serves the kubelet is stuck".into())
        } else {
            None
        }
    }
}
