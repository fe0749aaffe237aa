//! A node's autonomy annotations, in Holdfast's spelling and OpenYurt's.

use std::time::Duration;

use holdfast_core::policy::Autonomy;
use holdfast_proto::names::AUTONOMY;
use jiff::SignedDuration;
use kube::api::ObjectMeta;

use super::annotation;

const OPENYURT_DURATION: &str = "node.openyurt.io/autonomy-duration";
const OPENYURT_FLAGS: [&str; 2] = ["node.beta.openyurt.io/autonomy", "apps.openyurt.io/binding"];

/// The autonomy, and a warning if it rests on a bad value. Whoever wrote one meant to keep pods.
pub fn read(metadata: &ObjectMeta) -> (Autonomy, Option<String>) {
    for key in [AUTONOMY, OPENYURT_DURATION]
        .into_iter()
        .chain(OPENYURT_FLAGS)
    {
        let Some(value) = annotation(metadata, key) else {
            continue;
        };
        match parse(value) {
            Some(Autonomy::None) if key != AUTONOMY => {}
            Some(autonomy) => return (autonomy, None),
            None => {
                let shown: String = value.chars().take(64).collect();
                let warning = format!(
                    "{key} is {shown:?}, not \"true\", \"false\" or a duration such as 2h; \
                     the node's pods are kept for ever until that is mended"
                );
                return (Autonomy::Forever, Some(warning));
            }
        }
    }
    (Autonomy::None, None)
}

fn parse(value: &str) -> Option<Autonomy> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "0" => Some(Autonomy::Forever),
        "false" => Some(Autonomy::None),
        other => Some(
            positive(holdfast_proto::duration::parse(other)?)
                .map_or(Autonomy::Forever, Autonomy::For),
        ),
    }
}

pub fn positive(span: SignedDuration) -> Option<Duration> {
    span.is_positive().then(|| span.unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(annotations: &[(&str, &str)]) -> (Autonomy, Option<String>) {
        let pairs = annotations
            .iter()
            .map(|(k, v)| (k.to_string(), v.to_string()));
        read(&ObjectMeta {
            annotations: Some(pairs.collect()),
            ..ObjectMeta::default()
        })
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        let minutes = |n: u64| Autonomy::For(Duration::from_secs(n * 60));
        for (value, expected) in [
            ("true", Autonomy::Forever),
            (" True\n", Autonomy::Forever),
            ("false", Autonomy::None),
            ("2h", minutes(120)),
            ("1h30m", minutes(90)),
            ("1.5h", minutes(90)),
            ("3600s", minutes(60)),
            ("2d", minutes(2880)),
            ("0", Autonomy::Forever),
            ("0s", Autonomy::Forever),
            ("-5m", Autonomy::Forever),
        ] {
            for key in [AUTONOMY, OPENYURT_DURATION] {
                assert_eq!(of(&[(key, value)]), (expected, None), "{key}={value}");
            }
        }
    }

    #[test]
    fn a_bad_value_keeps_the_pods_and_warns() {
        for value in ["", "yes", "300", "2y", "99999999999999999999h"] {
            let (autonomy, warning) = of(&[(AUTONOMY, value)]);
            assert_eq!(autonomy, Autonomy::Forever, "{value}");
            assert!(warning.unwrap().contains(AUTONOMY));
        }
    }

    #[test]
    fn our_spelling_wins_then_the_duration_then_either_flag() {
        let [beta, binding] = OPENYURT_FLAGS;
        let hour = Autonomy::For(Duration::from_secs(3600));
        assert_eq!(of(&[(AUTONOMY, "false"), (beta, "true")]).0, Autonomy::None);
        assert_eq!(of(&[(OPENYURT_DURATION, "1h"), (beta, "true")]).0, hour);
        assert_eq!(
            of(&[(beta, "false"), (binding, "true")]).0,
            Autonomy::Forever
        );
        assert_eq!(of(&[]).0, Autonomy::None);
    }
}
