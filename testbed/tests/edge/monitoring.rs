//! The alerts, the dashboard and the manual name only series that the programs export.

use std::fs;

use anyhow::{Result, ensure};
use holdfast_proto::names::ADMIN_PORT;
use holdfast_testbed::{CLOUD, Cluster};

use crate::{Shell, repository};

const FILES: [&str; 3] = [
    "deploy/monitoring/alerts.yaml",
    "deploy/monitoring/dashboard.json",
    "docs/monitoring.md",
];

pub async fn check(cluster: &Cluster, node: &str) -> Result<()> {
    let scrape = |port| format!("curl --silent --fail http://127.0.0.1:{port}/metrics");
    let exported = (cluster, node).run(&scrape(ADMIN_PORT)).await?
        + &(cluster, CLOUD).run(&scrape(8080)).await?;
    let read = |file| fs::read_to_string(repository().join(file));
    for file in FILES {
        let text = read(file)?;
        ensure!(
            selectors(&text).count() > 10,
            "{file} names hardly a metric"
        );
        assert_eq!(unknown(&text, &exported), [""; 0], "in {file}");
    }
    let manual = read(FILES[2])?;
    let undocumented: Vec<&str> = (samples(&exported).map(|(name, _)| name))
        .filter(|name| !selectors(&manual).any(|(named, _)| named == *name))
        .collect();
    assert_eq!(undocumented, [""; 0]);
    Ok(())
}

/// Each metric name in `text`, with what is between the braces after it.
fn selectors(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = ["holdfast_hub_", "holdfast_ctrl_"].map(|prefix| text.match_indices(prefix));
    starts.into_iter().flatten().map(|(at, _)| {
        let length = text[at..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = text[at..].split_at(length.unwrap_or(text.len() - at));
        let labels = rest
            .strip_prefix('{')
            .and_then(|rest| rest.split('}').next());
        (name, labels.unwrap_or_default())
    })
}

fn samples(exported: &str) -> impl Iterator<Item = (&str, &str)> {
    exported
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(selectors)
}

/// The metrics, labels and label values in `text` that no sample has.
fn unknown(text: &str, exported: &str) -> Vec<String> {
    let mut unknown = Vec::new();
    for (name, matchers) in selectors(text) {
        let mut wanted = vec![String::new()];
        // Prometheus adds `instance`.
        for matcher in matchers
            .split(',')
            .filter(|matcher| !matcher.is_empty() && !matcher.starts_with("instance"))
        {
            match matcher.split_once('=') {
                None => wanted.push(format!("{matcher}=")),
                Some((label, values)) => {
                    let values = values.trim_matches(['~', '\\', '"']).split('|');
                    wanted.extend(
                        values.map(|value| format!("{}=\"{value}\"", label.trim_end_matches('!'))),
                    );
                }
            }
        }
        let exists = |part: &String| {
            samples(exported).any(|sample| sample.0 == name && sample.1.contains(part))
        };
        unknown.extend(
            wanted
                .iter()
                .filter(|part| !exists(part))
                .map(|part| format!("{name}{{{part}}}")),
        );
    }
    unknown
}

#[test]
fn a_wrong_name_label_or_value_is_noticed() {
    let exported = "# HELP holdfast_hub_b\nholdfast_hub_a{kind=\"x\"} 1\n";
    let text =
        r#"holdfast_hub_a{kind=~"x|y",instance="i"} + holdfast_hub_b + holdfast_hub_a{sort}"#;
    let expected = [
        r#"holdfast_hub_a{kind="y"}"#,
        "holdfast_hub_b{}",
        "holdfast_hub_a{sort=}",
    ];
    assert_eq!(unknown(text, exported), expected);
}
