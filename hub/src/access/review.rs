//! Asks the API server whose a token is, once for each token.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::caller::bearer_token;
use crate::body::Payload;
use crate::cache::{Bearer, Credentials, Identity, User};
use crate::message::Fetched;
use crate::uplink::{self, Channel};

const PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

type Outcome = OnceCell<Option<Identity>>;

pub(super) struct Reviews {
    credentials: Arc<Credentials>,
    channel: Channel,
    /// A pod starts all of its informers at once, and they share one review.
    open: Mutex<HashMap<Bearer, Weak<Outcome>>>,
}

impl Reviews {
    pub(super) fn new(credentials: Arc<Credentials>, channel: Channel) -> Self {
        Self {
            credentials,
            channel,
            open: Mutex::default(),
        }
    }

    /// `None` if the API server refuses the token, or does not answer.
    pub(super) async fn identify(&self, bearer: Bearer, headers: &HeaderMap) -> Option<Identity> {
        let outcome = {
            let mut open = self.open.lock();
            open.retain(|_, outcome| outcome.strong_count() > 0);
            let outcome = open
                .get(&bearer)
                .and_then(Weak::upgrade)
                .unwrap_or_default();
            open.insert(bearer, Arc::downgrade(&outcome));
            outcome
        };
        *outcome.get_or_init(|| self.review(bearer, headers)).await
    }

    async fn review(&self, bearer: Bearer, headers: &HeaderMap) -> Option<Identity> {
        let request = http::Request::post(PATH)
            .header(AUTHORIZATION, headers.get(AUTHORIZATION)?)
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, uplink::USER_AGENT);
        let (head, body) = request.body("{}").ok()?.into_parts();
        let reply = self.channel.send(&head, Payload::Whole(body.into())).await;
        let fetched = Fetched::read(reply.ok()?).await?;
        let user = match fetched.reply.status().as_u16() {
            201 => {
                let mut review: Value = serde_json::from_slice(&fetched.content?.1).ok()?;
                serde_json::from_value(review.pointer_mut("/status/userInfo")?.take()).ok()?
            }
            // A cluster may not offer reviews. The token then opens only what it has read itself.
            403 | 404 => User::default(),
            401 => {
                self.credentials.distrust(bearer);
                return None;
            }
            _ => return None,
        };
        let token = bearer_token(headers)?;
        Some(self.credentials.trust(token, &user, Timestamp::now()))
    }
}
