use super::*;

const AMPLE: u32 = 1000;

#[test]
fn totals_at_rest() {
    for (warm, minimum, pods, total) in [
        (1, 0, 0, 1),
        (1, 0, 5, 6),
        (5, 0, 0, 5),
        (1, 1, 1, 2),
        (1, 3, 3, 4),
        (1, 3, 5, 6),
        (5, 10, 0, 10),
        (10, 10, 10, 20),
        (0, 0, 0, 1),
        (6, 3, 0, 6),
    ] {
        let mut site = Site::new(settings("10.1.0.0/24", warm, minimum), 1);
        for name in (0..pods).map(|nth| format!("pod-{nth}")) {
            site.add(0, &name, &name).unwrap();
        }
        assert_eq!(site.granted(0).len(), total, "W={warm} M={minimum}");
    }
}

#[test]
fn single_steps() {
    for row in [
        (2, 0, 0, 0, 0, 2, 7, 0),
        (2, 0, 6, 0, 0, 0, 7, 1),
        (2, 0, 0, 4, 0, 0, 7, -2),
        (1, 5, 1, 1, 0, 1, AMPLE, 2),
        (2, 5, 0, 5, 0, 0, AMPLE, 0),
        (5, 10, 1, 1, 0, 1, AMPLE, 7),
        (12, 12, 2, 2, 0, 5, AMPLE, 5),
        (1, 2, 1, 2, 0, 0, AMPLE, -1),
        // Cooling addresses count towards the minimum, and are not available.
        (2, 0, 0, 0, 3, 0, AMPLE, 2),
        (1, 5, 0, 1, 3, 0, AMPLE, 1),
        // Above its capacity a node gives back what is warm, and no more.
        (3, 0, 9, 2, 0, 0, 7, -2),
    ] {
        let (target, minimum, used, warm, cooling, requested, capacity, change) = row;
        let targets = Targets {
            warm: target,
            minimum,
            capacity,
        };
        let counts = Counts {
            used,
            warm,
            cooling,
            requested,
        };
        assert_eq!(targets.change(counts), change, "{row:?}");
    }
}

#[test]
fn ranges_leave_out_what_no_pod_may_have() {
    for (ranges, exclude, gateway, expected) in [
        ("10.0.0.0/30", "", None, "10.0.0.2"),
        ("10.0.0.0/30", "", Some("10.0.0.2"), "10.0.0.1"),
        (
            "10.0.0.5/29",
            "10.0.0.3 10.0.0.4/31",
            None,
            "10.0.0.2 10.0.0.6",
        ),
        ("10.0.0.0/24", "10.0.0.253-10.0.0.0", None, "10.0.0.254"),
        ("255.255.255.252/30", "", None, "255.255.255.254"),
        (
            "fd00::/64",
            "fd00::3-fd00::ffff:ffff:ffff:ffff",
            None,
            "fd00::2",
        ),
        (
            "10.0.0.0/30 fd00::/126",
            "",
            Some("fd00::3, 10.0.0.1"),
            "10.0.0.2 fd00::1 fd00::2",
        ),
    ] {
        let parsed = Ranges::parse(&texts(ranges), &texts(exclude), gateway).unwrap();
        let all = Family::ALL.into_iter().flat_map(|it| parsed.addresses(it));
        let all: BTreeSet<_> = all.collect();
        assert_eq!(all, addresses(expected), "{ranges} less {exclude}");
        assert!(all.iter().all(|&address| parsed.contains(address)));
    }
}

#[test]
fn bad_settings_name_their_field() {
    for (ranges, exclude, gateway, field) in [
        ("10.0.0.0/33", "", None, "spec.ipam.ranges"),
        ("10.0.0.0/24", "10.0.0.1-fd00::1", None, "spec.ipam.exclude"),
        ("10.0.0.0/24", "", Some("10.0.1.1"), "spec.ipam.gateway"),
    ] {
        let error = Ranges::parse(&texts(ranges), &texts(exclude), gateway).unwrap_err();
        assert!(error.to_string().starts_with(field), "{error}");
    }
}
