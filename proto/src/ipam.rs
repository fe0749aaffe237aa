//! A pool's pod addresses: `NodePool.spec.ipam` and `NodePool.status.ipam`.

use std::time::Duration;

use holdfast_core::ipam::{InvalidSetting, Ranges, Settings, Targets};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TARGET: i32 = 3;
/// The kubelet's default limit on pods.
const DEFAULT_MAX_PER_NODE: i32 = 110;
const DEFAULT_COOL_DOWN: Duration = Duration::from_secs(30);

// The API server cannot bound the cost of a rule on the pieces of `split`, so these use `substring`.
const GATEWAYS_ARE_INSIDE: &str = "!has(self.gateway) || self.ranges.exists(r, !isCIDR(r)) || \
    (!self.gateway.contains(',') || \
    isIP(self.gateway.substring(0, self.gateway.indexOf(',')).trim()) && self.ranges.exists(r, \
    cidr(r).containsIP(self.gateway.substring(0, self.gateway.indexOf(',')).trim()))) && \
    isIP(self.gateway.substring(self.gateway.indexOf(',') + 1).trim()) && self.ranges.exists(r, \
    cidr(r).containsIP(self.gateway.substring(self.gateway.indexOf(',') + 1).trim()))";
const IS_SPAN: &str = "isCIDR(self) || isIP(self) || self.contains('-') && \
    isIP(self.substring(0, self.indexOf('-')).trim()) && \
    isIP(self.substring(self.indexOf('-') + 1).trim()) && \
    self.contains('.') != self.contains(':')";

/// The addresses of a pool's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": GATEWAYS_ARE_INSIDE,
        "fieldPath": ".gateway",
        "message": "must be an address inside one of the ranges, or two with a comma between them",
    },
    {
        "rule": "self.ranges.all(r, !isCIDR(r) || self.ranges.exists_one(s, isCIDR(s) && cidr(s).containsCIDR(r)))",
        "fieldPath": ".ranges",
        "message": "must not overlap",
    },
]))]
pub struct Ipam {
    /// The subnets that pods get addresses in: IPv4, IPv6 or both.
    #[schemars(length(min = 1, max = 16), extend("items" = {
        "type": "string",
        "maxLength": 49,
        "x-kubernetes-validations": [{
            "rule": "isCIDR(self) && cidr(self).prefixLength() <= (self.contains(':') ? 126 : 30)",
            "message": "must be a CIDR range of at least four addresses, such as 192.168.8.0/24",
        }],
    }))]
    pub ranges: Vec<String>,
    /// What pods must not get: addresses, CIDR ranges, or spans written FIRST-LAST.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("items" = {
        "type": "string",
        "maxLength": 93,
        "x-kubernetes-validations": [{
            "rule": IS_SPAN,
            "message": "must be an address, a CIDR range, or FIRST-LAST such as 192.168.8.1-192.168.8.99",
        }],
    }))]
    pub exclude: Vec<String>,
    /// The router's address, or two for two ranges with a comma between them. By default, each
    /// range's first address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 93))]
    pub gateway: Option<String>,
    /// How many unused addresses each node keeps ready. 3 by default; 0 acts as 1.
    #[serde(
        rename = "warmIPTarget",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(range(min = 0, max = 1024))]
    pub warm_ip_target: Option<i32>,
    /// How many addresses each node holds at least, used or not. 3 by default.
    #[serde(
        rename = "minimumIPTarget",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(range(min = 0, max = 1024))]
    pub minimum_ip_target: Option<i32>,
    /// How many addresses of each family a node holds at most. 110 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub max_per_node: Option<i32>,
    /// How long a freed address rests before another pod gets it. 30s by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 21), extend("x-kubernetes-validations" = [{
        "rule": "self != '' && self.matches('^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')",
        "message": "must be a duration in hours, minutes and seconds, such as 30s or 1m30s",
    }]))]
    pub cool_down: Option<String>,
}

impl Ipam {
    /// The settings of the pool named `pool`, with defaults filled in.
    pub fn parse(&self, pool: &str) -> Result<Settings, InvalidSetting> {
        let number = |value: Option<i32>, default| value.unwrap_or(default).max(0).unsigned_abs();
        let cool_down = self.cool_down.as_deref().map(humantime::parse_duration);
        Ok(Settings {
            pool: pool.to_owned(),
            ranges: Ranges::parse(&self.ranges, &self.exclude, self.gateway.as_deref())?,
            targets: Targets {
                warm: number(self.warm_ip_target, DEFAULT_TARGET),
                minimum: number(self.minimum_ip_target, DEFAULT_TARGET),
                capacity: number(self.max_per_node, DEFAULT_MAX_PER_NODE),
            },
            cool_down: cool_down.and_then(Result::ok).unwrap_or(DEFAULT_COOL_DOWN),
        })
    }
}

/// Addresses by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AddressCounts {
    /// Assigned to pods.
    #[schemars(range(min = 0, max = 2_000_000_000))]
    pub used: i32,
    /// Ready for new pods.
    #[schemars(range(min = 0, max = 2_000_000_000))]
    pub warm: i32,
    /// Freed too recently for another pod to get them.
    #[schemars(range(min = 0, max = 2_000_000_000))]
    pub cooling: i32,
    /// Asked for and not granted yet.
    #[schemars(range(min = 0, max = 2_000_000_000))]
    pub requested: i32,
}

impl std::ops::Add for AddressCounts {
    type Output = Self;

    /// Stops at the schema's maximum, so that no report can make its pool's totals invalid.
    fn add(self, other: Self) -> Self {
        let sum = |one: i32, other| one.saturating_add(other).min(2_000_000_000);
        Self {
            used: sum(self.used, other.used),
            warm: sum(self.warm, other.warm),
            cooling: sum(self.cooling, other.cooling),
            requested: sum(self.requested, other.requested),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_has_its_own_default() {
        let text = r#"{"ranges": ["10.0.0.0/24"], "warmIPTarget": 6, "coolDown": "1m30s"}"#;
        let settings = serde_json::from_str::<Ipam>(text)
            .unwrap()
            .parse("a")
            .unwrap();
        let expected = Targets {
            warm: 6,
            minimum: 3,
            capacity: 110,
        };
        assert_eq!(settings.targets, expected);
        assert_eq!(settings.cool_down, Duration::from_secs(90));
        let defaults = Ipam::default().parse("a").unwrap();
        assert_eq!(
            (defaults.targets.warm, defaults.cool_down.as_secs()),
            (3, 30)
        );
    }
}
