//! Keeps pods that have a proxy in their environment from taking it to the hub.
//!
//! Their `NO_PROXY` names the cluster's ranges, which do not hold the hub's addresses.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{fields, find, put, put_entry, repeated, replaced, text};
use serde_json::{Value, json};

use crate::answer::Item;
use crate::config::proxy::VARIABLES;

const SPEC: u64 = 2;
const CONTAINER_LISTS: [(&str, u64); 2] = [("containers", 2), ("initContainers", 20)];
const ENV: u64 = 7;
const DATA: u64 = 2;

/// A quick look, since few objects do.
pub(super) fn may_name_a_proxy(item: &Item) -> bool {
    let names = VARIABLES.as_flattened().iter();
    names
        .into_iter()
        .any(|name| memchr::memmem::find(&item.bytes, name.as_bytes()).is_some())
}

/// Each variable that is to list the hub, with its present value if it has one.
fn exception_lists(
    value_of: impl Fn(&str) -> Option<String>,
) -> Vec<(&'static str, Option<String>)> {
    let [proxies, lists] = VARIABLES;
    let mut lists = Vec::from(lists.map(|name| (name, value_of(name))));
    if lists.iter().any(|(_, list)| list.is_some())
        || proxies.iter().all(|name| value_of(name).is_none())
    {
        lists.retain(|(_, list)| list.as_ref().is_some_and(|list| list.trim() != "*"));
    }
    lists
}

/// Variables to put last, where they replace earlier ones and may refer to them.
fn variables(
    value_of: impl Fn(&str) -> Option<String>,
    imports: bool,
    hub: &str,
) -> Vec<(&'static str, String)> {
    let extend = |(name, list): (&'static str, Option<String>)| match list.is_some() || imports {
        true => (name, format!("$({name}),{hub}")),
        false => (name, hub.to_owned()),
    };
    exception_lists(value_of).into_iter().map(extend).collect()
}

/// `hub` is its addresses, with commas between them.
pub(super) fn rewrite_pod(pod: &Item, hub: &str) -> Option<Vec<u8>> {
    if pod.encoding == Encoding::Protobuf {
        let mut spec = Vec::new();
        for field in fields(find(&pod.bytes, &[SPEC]).ok()?) {
            let field = field.ok()?;
            match CONTAINER_LISTS
                .iter()
                .any(|(_, number)| *number == field.number)
            {
                true => put(
                    &mut spec,
                    field.number,
                    &rewrite_container(field.value, hub),
                ),
                false => spec.extend_from_slice(field.raw),
            }
        }
        return replaced(&pod.bytes, SPEC, &spec).ok();
    }
    let mut pod: Value = serde_json::from_slice(&pod.bytes).ok()?;
    for (list, _) in &CONTAINER_LISTS {
        let containers = pod
            .get_mut("spec")?
            .get_mut(list)
            .and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let imports = container.get("envFrom").is_some();
            let Some(Value::Array(env)) = container.get_mut("env") else {
                continue;
            };
            let value_of = |name: &str| {
                let variable = env.iter().rfind(|it| it["name"] == name)?;
                Some(variable["value"].as_str().unwrap_or_default().to_owned())
            };
            let added = variables(value_of, imports, hub);
            env.extend(
                added
                    .iter()
                    .map(|(name, value)| json!({"name": name, "value": value})),
            );
        }
    }
    serde_json::to_vec(&pod).ok()
}

fn rewrite_container(container: &[u8], hub: &str) -> Vec<u8> {
    const ENV_FROM: u64 = 19;
    let imports = repeated(container, ENV_FROM).next().is_some();
    let mut rewritten = container.to_vec();
    for (name, value) in variables(|name| entry(container, ENV, name), imports, hub) {
        put_entry(&mut rewritten, ENV, name, &value);
    }
    rewritten
}

/// A ConfigMap or a Secret, which a pod may take all its variables from.
pub(super) fn rewrite_data(item: &Item, is_secret: bool, hub: &str) -> Option<Vec<u8>> {
    let lists = exception_lists(|key| value(item, is_secret, key));
    let extend = |(name, list): (_, Option<String>)| {
        (
            name,
            list.map_or(hub.to_owned(), |it| format!("{},{hub}", it.trim_end())),
        )
    };
    let changes = Vec::from_iter(lists.into_iter().map(extend));
    (!changes.is_empty()).then(|| with_values(item, is_secret, &changes))?
}

/// The text under one key of a ConfigMap or a Secret.
pub(super) fn value(item: &Item, is_secret: bool, key: &str) -> Option<String> {
    if item.encoding == Encoding::Protobuf {
        return entry(&item.bytes, DATA, key);
    }
    let object: Value = serde_json::from_slice(&item.bytes).ok()?;
    match (object["data"][key].as_str()?, is_secret) {
        (encoded, true) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        (text, false) => Some(text.to_owned()),
    }
}

pub(super) fn with_values(
    item: &Item,
    is_secret: bool,
    changes: &[(&str, String)],
) -> Option<Vec<u8>> {
    if item.encoding == Encoding::Protobuf {
        // In a map, the last entry for a key counts.
        let mut rewritten = item.bytes.to_vec();
        changes
            .iter()
            .for_each(|(key, value)| put_entry(&mut rewritten, DATA, key, value));
        return Some(rewritten);
    }
    let mut object: Value = serde_json::from_slice(&item.bytes).ok()?;
    let data = object.get_mut("data")?.as_object_mut()?;
    for (key, value) in changes {
        let value = if is_secret {
            STANDARD.encode(value)
        } else {
            value.clone()
        };
        data.insert((*key).to_owned(), value.into());
    }
    serde_json::to_vec(&object).ok()
}

/// A variable and a map's entry both have their name first and their value second.
fn entry(message: &[u8], number: u64, name: &str) -> Option<String> {
    let entries =
        repeated(message, number).filter(|entry| find(entry, &[1]) == Ok(name.as_bytes()));
    text(entries.last()?, &[2]).ok()
}

#[cfg(test)]
mod tests {
    use holdfast_wire::convert::convert;
    use holdfast_wire::object::{Object, TypeMeta};

    use super::*;

    /// What `rewrite` makes of the object, which must be the same in both encodings.
    fn served(kind: &str, object: &Value, rewrite: impl Fn(&Item) -> Option<Vec<u8>>) -> Value {
        let type_meta = TypeMeta {
            kind: kind.into(),
            api_version: "v1".into(),
        };
        let recode = |bytes: &[u8], encoding, to| {
            convert(&type_meta, Object { encoding, bytes }, to)
                .unwrap()
                .bytes
        };
        let [json, protobuf] = [Encoding::Json, Encoding::Protobuf].map(|encoding| {
            let bytes = recode(object.to_string().as_bytes(), Encoding::Json, encoding);
            let item = Item {
                key: "a/b".into(),
                version: 1,
                encoding,
                bytes: bytes.clone().into(),
            };
            let rewritten = may_name_a_proxy(&item).then(|| rewrite(&item)).flatten();
            let bytes = recode(&rewritten.unwrap_or(bytes), encoding, Encoding::Protobuf);
            serde_json::from_slice::<Value>(&recode(&bytes, Encoding::Protobuf, Encoding::Json))
                .unwrap()
        });
        assert_eq!(json, protobuf);
        json
    }

    #[test]
    fn a_container_with_a_proxy_makes_an_exception_of_the_hub() {
        for (before, added) in [
            ("A=1", ""),
            ("HTTPS_PROXY=p", "NO_PROXY=hub no_proxy=hub"),
            ("https_proxy=p no_proxy=a", "no_proxy=$(no_proxy),hub"),
            ("NO_PROXY=a", "NO_PROXY=$(NO_PROXY),hub"),
            ("HTTPS_PROXY=p NO_PROXY=*", ""),
        ] {
            let env = |text: &str| {
                let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
                Value::from_iter(pairs.map(|(name, value)| json!({"name": name, "value": value})))
            };
            let containers = json!([{"name": "c", "env": env(before)}]);
            let pod = json!({"spec": {"containers": containers, "initContainers": containers}});
            let pod = served("Pod", &pod, |pod| rewrite_pod(pod, "hub"));
            for list in ["containers", "initContainers"] {
                assert_eq!(
                    pod["spec"][list][0]["env"],
                    env(&format!("{before} {added}"))
                );
            }
        }
    }

    #[test]
    fn so_does_an_object_that_variables_are_taken_from() {
        let map = json!({"data": {"HTTPS_PROXY": "p", "NO_PROXY": "a\n"}});
        let map = served("ConfigMap", &map, |map| rewrite_data(map, false, "hub"));
        assert_eq!(
            map["data"],
            json!({"HTTPS_PROXY": "p", "NO_PROXY": "a,hub"})
        );
        let secret = json!({"data": {"no_proxy": STANDARD.encode("a")}});
        let secret = served("Secret", &secret, |secret| {
            rewrite_data(secret, true, "hub")
        });
        assert_eq!(
            secret["data"],
            json!({"no_proxy": STANDARD.encode("a,hub")})
        );
    }
}
