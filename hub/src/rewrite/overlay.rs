//! Leads pods to the hub.
//!
//! The kubelet tells each pod the address and port of the Service `default/kubernetes`, and gives it
//! the authorities in `kube-root-ca.crt`. kubeadm's kube-proxy has its address from a ConfigMap.
//! The node's view of these objects, and nobody else's, names the hub.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use holdfast_proto::names::PODS_ADDRESS_V6;
use holdfast_wire::Error;
use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{self, fields, find, put, replaced, without};
use serde_json::{Value, json};

use super::{gathering, proxied};
use crate::answer::{Content, Frame, Item, Member, Refusal, Single};
use crate::request::Request;

const SERVICE: &str = "default/kubernetes";
/// Each ConfigMap, with the key that is changed.
const AUTHORITIES: (&str, &str) = ("/kube-root-ca.crt", "ca.crt");
const KUBE_PROXY: (&str, &str) = ("kube-system/kube-proxy", "kubeconfig.conf");

const SPEC: u64 = 2;
const PORTS: u64 = 1;
const CLUSTER_IP: u64 = 3;
const CLUSTER_IPS: u64 = 18;
const PORT_NUMBER: u64 = 3;

pub(crate) struct Overlay {
    listener: SocketAddr,
    listener_v6: Option<SocketAddr>,
    /// Both addresses, as `NO_PROXY` lists them.
    addresses: String,
    authority: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Services,
    ConfigMaps,
    Secrets,
    Pods,
}

impl Overlay {
    /// `authority` signs the hub's certificate when the cluster cannot.
    pub(crate) fn new(listener: SocketAddr, has_v6: bool, authority: &str) -> Self {
        let listener_v6 = has_v6.then(|| SocketAddr::from((PODS_ADDRESS_V6, listener.port())));
        let addresses = [listener].into_iter().chain(listener_v6);
        Self {
            addresses: Vec::from_iter(addresses.map(|it| it.ip().to_string())).join(","),
            authority: authority.to_owned(),
            listener,
            listener_v6,
        }
    }

    pub(super) fn subject(request: &Request) -> Option<Subject> {
        let resource = request
            .asks
            .resource_read()
            .filter(|_| request.caller.is_node())?;
        match (resource.api_version.as_str(), resource.plural.as_str()) {
            ("v1", "services") => Some(Subject::Services),
            ("v1", "configmaps") => Some(Subject::ConfigMaps),
            ("v1", "secrets") => Some(Subject::Secrets),
            ("v1", "pods") => Some(Subject::Pods),
            _ => None,
        }
    }

    pub(super) fn apply_to_one(&self, subject: Subject, mut single: Single) -> Single {
        if let Some(bytes) = self.rewrite(subject, &single.item) {
            (single.item.bytes, single.verbatim) = (bytes.into(), None);
        }
        single
    }

    pub(super) async fn apply(
        self: Arc<Self>,
        subject: Subject,
        content: Content,
    ) -> Result<Content, Refusal> {
        let Content::Events(mut events) = content else {
            return self.apply_to_list(subject, content).await;
        };
        let rewrite = move |mut frame| {
            if let Frame::Event(notice) = &mut frame
                && let Some(bytes) = self.rewrite(subject, &notice.item)
            {
                notice.rewrite(bytes);
            }
            frame
        };
        events.frames = events.frames.map_ok(rewrite).boxed();
        Ok(Content::Events(events))
    }

    async fn apply_to_list(&self, subject: Subject, list: Content) -> Result<Content, Refusal> {
        let is_the_service =
            |member: &Member| subject == Subject::Services && member.key() == SERVICE;
        let mut gathered = match gathering::gather(list, is_the_service).await? {
            Ok(gathered) => gathered,
            Err(content) => return Ok(content),
        };
        let (page, mut is_changed) = (&mut gathered.page, false);
        for member in &mut page.members {
            if subject == Subject::Services && !is_the_service(member) {
                continue;
            }
            let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
            is_changed |= subject == Subject::Services;
            if let Some(bytes) = self.rewrite(subject, &item).map(Into::into) {
                (*member, is_changed) = (Member::Rewritten(Box::new(Item { bytes, ..item })), true);
            }
        }
        Ok(gathered.into_content(is_changed))
    }

    /// The bytes to serve for `item`, if they are not its own.
    fn rewrite(&self, subject: Subject, item: &Item) -> Option<Vec<u8>> {
        let change = |key, change: &dyn Fn(&str) -> String| {
            proxied::with_values(
                item,
                false,
                &[(key, change(&proxied::value(item, false, key)?))],
            )
        };
        match (subject, item.encoding) {
            (Subject::Services, _) if item.key != SERVICE => None,
            (Subject::Services, Encoding::Json) => self.rewrite_json(&item.bytes),
            (Subject::Services, Encoding::Protobuf) => self.rewrite_protobuf(&item.bytes).ok()?,
            (Subject::ConfigMaps, _) if item.key.ends_with(AUTHORITIES.0) => {
                change(AUTHORITIES.1, &|own| {
                    format!("{}\n{}", own.trim_end(), self.authority)
                })
            }
            (Subject::ConfigMaps, _) if item.key == KUBE_PROXY.0 => {
                change(KUBE_PROXY.1, &|own| self.as_server_in(own))
            }
            _ if !proxied::may_name_a_proxy(item) => None,
            (Subject::Pods, _) => proxied::rewrite_pod(item, &self.addresses),
            _ => proxied::rewrite_data(item, subject == Subject::Secrets, &self.addresses),
        }
    }

    fn as_server_in(&self, kubeconfig: &str) -> String {
        let lines = kubeconfig
            .lines()
            .map(|line| match line.split_once("server:") {
                Some((indent, _)) if indent.trim().is_empty() => {
                    format!("{indent}server: https://{}\n", self.listener)
                }
                _ => format!("{line}\n"),
            });
        lines.collect()
    }

    /// In the family of the Service's own address, which every pod has.
    fn listener_for(&self, cluster_ip: &str) -> SocketAddr {
        (self.listener_v6.filter(|_| cluster_ip.contains(':'))).unwrap_or(self.listener)
    }

    fn rewrite_json(&self, service: &[u8]) -> Option<Vec<u8>> {
        let mut service: Value = serde_json::from_slice(service).ok()?;
        let spec = service.get_mut("spec")?.as_object_mut()?;
        let listener = self.listener_for(spec.get("clusterIP")?.as_str()?);
        spec.insert("clusterIP".into(), json!(listener.ip()));
        spec.insert("clusterIPs".into(), json!([listener.ip()]));
        *spec.get_mut("ports")?.get_mut(0)?.get_mut("port")? = json!(listener.port());
        serde_json::to_vec(&service).ok()
    }

    fn rewrite_protobuf(&self, service: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let old_spec = find(service, &[SPEC])?;
        let listener = self.listener_for(&protobuf::text(old_spec, &[CLUSTER_IP])?);
        let mut ports = fields(old_spec)
            .flatten()
            .filter(|field| field.number == PORTS);
        let Some(first) = ports.next() else {
            return Ok(None);
        };
        let mut port = without(first.value, |field| field.number == PORT_NUMBER)?;
        protobuf::put_integer(&mut port, PORT_NUMBER, listener.port().into());
        let mut spec = without(old_spec, |field| {
            [PORTS, CLUSTER_IP, CLUSTER_IPS].contains(&field.number)
        })?;
        put(&mut spec, PORTS, &port);
        ports.for_each(|other| spec.extend_from_slice(other.raw));
        for number in [CLUSTER_IP, CLUSTER_IPS] {
            put(&mut spec, number, listener.ip().to_string().as_bytes());
        }
        replaced(service, SPEC, &spec).map(Some)
    }
}
