//! Leads pods to the hub.
//!
//! The kubelet tells each pod the address and port of the Service `default/kubernetes`. Its view
//! of that Service, and nobody else's, names the hub.

use std::net::SocketAddr;

use futures::{StreamExt, TryStreamExt};
use holdfast_wire::Error;
use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{self, fields, find, put, replaced, without};
use serde_json::{Value, json};

use super::gathering;
use crate::answer::{Content, Frame, Item, Member, Refusal};
use crate::request::Request;

/// The one object that is changed.
const SERVICE: &str = "default/kubernetes";

const SPEC: u64 = 2;
const PORTS: u64 = 1;
const CLUSTER_IP: u64 = 3;
const CLUSTER_IPS: u64 = 18;
const PORT_NUMBER: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Overlay {
    pods_listener: SocketAddr,
}

impl Overlay {
    pub(crate) fn new(pods_listener: SocketAddr) -> Self {
        Self { pods_listener }
    }

    pub(super) fn wants(request: &Request) -> bool {
        let resource = request.asks.resource_read();
        request.caller.is_node() && resource.is_some_and(|resource| resource.is("v1", "services"))
    }

    pub(super) async fn apply(self, content: Content) -> Result<Content, Refusal> {
        Ok(match content {
            Content::Object(mut single) => {
                if let Some(bytes) = self.rewrite(&single.item) {
                    (single.item.bytes, single.verbatim) = (bytes.into(), None);
                }
                Content::Object(single)
            }
            Content::Events(mut events) => {
                let rewrite = move |mut frame| {
                    if let Frame::Event(notice) = &mut frame
                        && let Some(bytes) = self.rewrite(&notice.item)
                    {
                        notice.rewrite(bytes);
                    }
                    frame
                };
                events.frames = events.frames.map_ok(rewrite).boxed();
                Content::Events(events)
            }
            list => self.apply_to_list(list).await?,
        })
    }

    async fn apply_to_list(self, list: Content) -> Result<Content, Refusal> {
        let is_the_service = |member: &Member| member.key() == SERVICE;
        let mut gathered = match gathering::gather(list, is_the_service).await? {
            Ok(gathered) => gathered,
            Err(content) => return Ok(content),
        };
        let page = &mut gathered.page;
        let Some(member) = page
            .members
            .iter_mut()
            .find(|member| is_the_service(member))
        else {
            return Ok(gathered.into_content(false));
        };
        let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
        if let Some(bytes) = self.rewrite(&item).map(Into::into) {
            *member = Member::Rewritten(Box::new(Item { bytes, ..item }));
        }
        Ok(gathered.into_content(true))
    }

    /// The bytes to serve for `item`, if they are not its own.
    fn rewrite(self, item: &Item) -> Option<Vec<u8>> {
        match item.encoding {
            _ if item.key != SERVICE => None,
            Encoding::Json => self.rewrite_json(&item.bytes),
            Encoding::Protobuf => self.rewrite_protobuf(&item.bytes).ok()?,
        }
    }

    fn rewrite_json(self, service: &[u8]) -> Option<Vec<u8>> {
        let mut service: Value = serde_json::from_slice(service).ok()?;
        let spec = service.get_mut("spec")?.as_object_mut()?;
        spec.insert("clusterIP".into(), json!(self.pods_listener.ip()));
        spec.insert("clusterIPs".into(), json!([self.pods_listener.ip()]));
        *spec.get_mut("ports")?.get_mut(0)?.get_mut("port")? = json!(self.pods_listener.port());
        serde_json::to_vec(&service).ok()
    }

    fn rewrite_protobuf(self, service: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let old_spec = find(service, &[SPEC])?;
        let mut ports = fields(old_spec)
            .flatten()
            .filter(|field| field.number == PORTS);
        let Some(first) = ports.next() else {
            return Ok(None);
        };
        let mut port = without(first.value, |field| field.number == PORT_NUMBER)?;
        protobuf::put_integer(&mut port, PORT_NUMBER, self.pods_listener.port().into());
        let mut spec = without(old_spec, |field| {
            [PORTS, CLUSTER_IP, CLUSTER_IPS].contains(&field.number)
        })?;
        put(&mut spec, PORTS, &port);
        ports.for_each(|other| spec.extend_from_slice(other.raw));
        for number in [CLUSTER_IP, CLUSTER_IPS] {
            put(
                &mut spec,
                number,
                self.pods_listener.ip().to_string().as_bytes(),
            );
        }
        replaced(service, SPEC, &spec).map(Some)
    }
}
