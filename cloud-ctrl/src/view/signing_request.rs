//! A hub's CertificateSigningRequest, and whether it may be approved.

use std::net::{Ipv4Addr, Ipv6Addr};

use holdfast_proto::names;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestSpec,
};
use x509_parser::oid_registry::{OID_X509_COMMON_NAME, OID_X509_ORGANIZATION_NAME};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};

use super::version;

pub struct SigningRequestView {
    pub version: String,
    pub signer: String,
    /// The node that may have the certificate, or why nobody may; `None` once that is decided.
    pub review: Option<Result<String, String>>,
}

impl From<CertificateSigningRequest> for SigningRequestView {
    fn from(request: CertificateSigningRequest) -> Self {
        let conditions = request.status.and_then(|status| status.conditions);
        let pending = conditions.is_none_or(|conditions| conditions.is_empty());
        Self {
            version: version(&request.metadata),
            review: pending.then(|| review(&request.spec)),
            signer: request.spec.signer_name,
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.to_owned())
}

/// The node that may have the certificate.
pub fn review(spec: &CertificateSigningRequestSpec) -> Result<String, String> {
    let in_group = spec
        .groups
        .iter()
        .flatten()
        .any(|group| group == names::NODES_GROUP);
    let user = spec.username.as_deref().filter(|_| in_group);
    let node = user.and_then(|user| user.strip_prefix(names::NODE_USER_PREFIX));
    let node = node.ok_or("only a node may ask for a hub's certificate")?;
    require(
        node != names::CLOUD_DELEGATE,
        "this node's name is the controller's on leases; rename the node",
    )?;

    let (prefix, group, usage) = match spec.signer_name.as_str() {
        names::IDENTITY_SIGNER | names::OWN_SIGNER => {
            (names::HUB_USER_PREFIX, names::HUBS_GROUP, "client auth")
        }
        names::SERVING_SIGNER => (names::NODE_USER_PREFIX, names::NODES_GROUP, "server auth"),
        _ => return Err("hubs do not use this signer".to_owned()),
    };
    let mut usages = spec.usages.clone().unwrap_or_default();
    usages.retain(|usage| usage != "digital signature");
    require(
        usages == [usage],
        &format!("the usages must be digital signature and {usage}"),
    )?;

    // With a second block, the signer's parser and this one might read different requests.
    let blocks = spec
        .request
        .0
        .windows(10)
        .filter(|window| window == b"-----BEGIN");
    require(blocks.count() == 1, "the request must be one PEM block")?;
    let block = pem::parse(&spec.request.0).map_err(|_| "the request is not PEM")?;
    let (_, request) = X509CertificationRequest::from_der(block.contents())
        .map_err(|_| "the request is not PKCS #10")?;
    require(
        request.verify_signature().is_ok(),
        "the request's signature is wrong",
    )?;

    check_subject(&request, &format!("{prefix}{node}"), group)?;
    let alternatives = alternative_names(&request)?;
    if spec.signer_name != names::SERVING_SIGNER {
        require(
            alternatives.is_empty(),
            "a hub's identity has no alternative names",
        )?;
    } else {
        let local = !alternatives.is_empty() && alternatives.into_iter().all(is_local);
        require(
            local,
            "the alternative names must be link-local or loopback IP addresses",
        )?;
    }
    Ok(node.to_owned())
}

fn check_subject(
    request: &X509CertificationRequest,
    user: &str,
    group: &str,
) -> Result<(), String> {
    let attributes = request.certification_request_info.subject.iter_attributes();
    let subject: Vec<_> = attributes
        .map(|a| (a.attr_type().clone(), a.as_str().ok()))
        .collect();
    let exact = subject.len() == 2
        && subject.contains(&(OID_X509_COMMON_NAME, Some(user)))
        && subject.contains(&(OID_X509_ORGANIZATION_NAME, Some(group)));
    require(
        exact,
        &format!("the subject must be CN={user}, O={group} and no more"),
    )
}

fn alternative_names<'a>(
    request: &'a X509CertificationRequest,
) -> Result<Vec<&'a GeneralName<'a>>, String> {
    let attributes = request.certification_request_info.attributes();
    require(
        attributes.len() <= 1,
        "the request has attributes that hubs do not use",
    )?;
    let mut names = Vec::new();
    for extension in request.requested_extensions().into_iter().flatten() {
        match extension {
            ParsedExtension::SubjectAlternativeName(found) => names.extend(&found.general_names),
            ParsedExtension::KeyUsage(_) | ParsedExtension::ExtendedKeyUsage(_) => {}
            _ => return Err("the request has extensions that hubs do not use".to_owned()),
        }
    }
    Ok(names)
}

fn is_local(name: &GeneralName) -> bool {
    let GeneralName::IPAddress(bytes) = name else {
        return false;
    };
    let v4 = <[u8; 4]>::try_from(*bytes).map(Ipv4Addr::from);
    let v6 = <[u8; 16]>::try_from(*bytes).map(Ipv6Addr::from);
    v4.is_ok_and(|ip| ip.is_loopback() || ip.is_link_local())
        || v6.is_ok_and(|ip| ip.is_loopback() || ip.is_unicast_link_local())
}
