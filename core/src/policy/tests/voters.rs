//! The choice of voters.

use crate::policy::{Candidate, Hold, Loss, Verdict, choose_voters};

/// One letter a member: connected, undecided, delegated or lost; a capital votes.
fn chosen(pool: &str) -> String {
    let names: Vec<String> = (0..pool.len()).map(|index| index.to_string()).collect();
    let candidates = pool.chars().zip(&names).map(|(letter, name)| Candidate {
        name,
        voter: letter.is_uppercase(),
        verdict: match letter.to_ascii_lowercase() {
            'c' => Verdict::Connected,
            'u' => Verdict::Undecided,
            'd' => Verdict::Held(Hold::Delegated),
            _ => Verdict::Lost(Loss::Dead),
        },
    });
    let voters = choose_voters(&candidates.collect::<Vec<_>>());
    let spelt =
        pool.chars()
            .zip(&names)
            .map(|(letter, name)| match voters.contains(name.as_str()) {
                true => letter.to_ascii_uppercase(),
                false => letter.to_ascii_lowercase(),
            });
    spelt.collect()
}

#[test]
fn voters_change_only_for_a_reason() {
    for (before, after) in [
        ("", ""),
        ("ccc", "CCC"),
        ("ddccccc", "ddCCCCC"),
        ("cDDDDC", "cDDDDC"),
        ("CCL", "CCL"),
        ("CCCCLd", "CCCClD"),
        ("CL", "Cl"),
        ("LLLDC", "lllDC"),
        ("LLLLLc", "lllllC"),
        ("LLL", "LLL"),
        ("ll", "Ll"),
        ("DDDDDc", "DDDDdC"),
        ("DDDDUc", "DDDDUc"),
    ] {
        assert_eq!(chosen(before), after);
        assert_eq!(chosen(after), after, "it must come to rest");
    }
}
