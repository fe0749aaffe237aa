//! A list and watch that cannot hang, and starts again on demand.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::error::cause;

/// For one page of a list. The client bounds only watches.
const PAGE_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

/// Has every watch list again. After etcd is restored from a backup they wait, with no error, for
/// versions that lie in its future.
pub type Relists = watch::Sender<()>;

pub struct Following<K> {
    api: Api<K>,
    config: Config,
    relists: watch::Receiver<()>,
    events: BoxStream<'static, Result<Event<K>, watcher::Error>>,
    is_listing: bool,
    /// It doubles while pages are late, so that a server that is only slow is listed in the end.
    page_timeout: Duration,
    is_failing: bool,
    must_pause: bool,
}

impl<K> Following<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    pub fn new(api: Api<K>, config: Config, relists: &Relists) -> Self {
        Self {
            events: watcher::watcher(api.clone(), config.clone()).boxed(),
            api,
            config,
            relists: relists.subscribe(),
            is_listing: true,
            page_timeout: PAGE_TIMEOUT,
            is_failing: false,
            must_pause: false,
        }
    }

    /// The next event, or `None` if some may have been missed.
    pub async fn next(&mut self) -> Option<Event<K>> {
        if std::mem::take(&mut self.must_pause) {
            tokio::time::sleep(RETRY.mul_f32(1.0 + fastrand::f32())).await;
        }
        tokio::select! {
            Some(event) = self.events.next() => return self.take(event),
            Ok(()) = self.relists.changed() => {}
            () = tokio::time::sleep(self.page_timeout), if self.is_listing => {
                self.report("no answer in time; trying again");
                self.page_timeout = (self.page_timeout * 2).min(LONGEST_PAGE_TIMEOUT);
            }
        }
        self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
        self.is_listing = true;
        None
    }

    fn take(&mut self, event: Result<Event<K>, watcher::Error>) -> Option<Event<K>> {
        match &event {
            Ok(Event::Init) => self.is_listing = true,
            Ok(Event::InitApply(_)) => {}
            Ok(_) => {
                (self.is_listing, self.is_failing, self.page_timeout) = (false, false, PAGE_TIMEOUT)
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error @ watcher::Error::InitialListFailed(kube::Error::Api(status)))
                if matches!(status.code, 403 | 404) =>
            {
                self.report(&format!(
                    "{}; apply the manifests in deploy/manifests",
                    cause(error)
                ));
            }
            Err(error) => self.report(&format!("{}; trying again", cause(error))),
        }
        self.must_pause = event.is_err();
        event.ok()
    }

    fn report(&mut self, problem: &str) {
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!("cannot watch {}: {problem}", K::plural(&()));
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use tokio::net::TcpListener;

    use super::*;

    /// A real API server cannot be made to hang on one list alone.
    #[tokio::test]
    async fn a_list_that_gets_no_answer_is_made_again() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let client = kube::Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
        let mut nodes =
            Following::<Node>::new(Api::all(client), Config::default(), &Relists::default());
        nodes.page_timeout = Duration::from_millis(50);
        let mut unanswered = Vec::new();
        let two_requests = async {
            while unanswered.len() < 2 {
                unanswered.push(server.accept().await.unwrap());
            }
        };
        let following = async {
            loop {
                nodes.next().await;
            }
        };
        tokio::select! {
            () = two_requests => {}
            _ = tokio::time::timeout(PAGE_TIMEOUT, following) => panic!("the list still waits"),
        }
    }
}
