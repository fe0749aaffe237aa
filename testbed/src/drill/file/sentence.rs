//! Matches a sentence of a drill file against a table of forms.
//!
//! In a form, `UPPER` captures one word or one comma-separated list, `DURATION` one or two words,
//! `COMMAND` the rest of the text, and `a|b` one of its alternatives. Other words are literal.

/// One way to say something, and what it means.
pub(super) struct Form<T> {
    pub pattern: &'static str,
    pub meaning: fn(&[&str], &mut super::Scope) -> Result<T, String>,
}

/// The meaning of the first form that fits, or `None` if none does.
pub(super) fn parse<T>(
    forms: &[Form<T>],
    text: &str,
    scope: &mut super::Scope,
) -> Option<Result<T, String>> {
    forms.iter().find_map(|form| {
        let pattern: Vec<&str> = form.pattern.split(' ').collect();
        Some((form.meaning)(&captures(&pattern, text)?, scope))
    })
}

fn captures<'a>(pattern: &[&'a str], text: &'a str) -> Option<Vec<&'a str>> {
    let text = text.trim();
    let Some((&expected, pattern)) = pattern.split_first() else {
        return text.is_empty().then(Vec::new);
    };
    let (word, rest) = next_word(text)?;
    let with = |capture, rest| Some([vec![capture], captures(pattern, rest)?].concat());
    match expected {
        "COMMAND" => with(text, ""),
        "DURATION" => with(word, rest).or_else(|| {
            let (_, rest) = next_word(rest.trim_start())?;
            with(text.strip_suffix(rest)?, rest)
        }),
        _ if is_placeholder(expected) => with(word, rest),
        _ if expected.contains('|') => {
            with(expected.split('|').find(|one| same_word(one, word))?, rest)
        }
        _ => same_word(expected, word).then(|| captures(pattern, rest))?,
    }
}

fn is_placeholder(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_ascii_uppercase())
}

/// Splits at the first space that does not follow a comma.
fn next_word(text: &str) -> Option<(&str, &str)> {
    let mut spaces = text.match_indices(char::is_whitespace).map(|(at, _)| at);
    let end = spaces.find(|&at| !text[..at].trim_end().ends_with(','));
    (!text.is_empty()).then(|| text.split_at(end.unwrap_or(text.len())))
}

/// A verb may agree with a plural subject.
fn same_word(expected: &str, word: &str) -> bool {
    let plural = match expected {
        "is" => "are",
        "has" => "have",
        "stays" => "stay",
        other => other,
    };
    word.eq_ignore_ascii_case(expected) || word.eq_ignore_ascii_case(plural)
}

/// The pattern that a sentence which fits none was most likely meant to follow.
pub(super) fn nearest_pattern(text: &str, patterns: impl Iterator<Item = String>) -> String {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split_whitespace().collect();
    let likeness = |pattern: &String| {
        let expected: Vec<&str> = pattern.split(' ').collect();
        let matched = expected.iter().map(|expected| {
            let pairs = expected
                .split('|')
                .flat_map(|one| words.iter().map(move |word| (one, word)));
            let best = pairs.map(|(one, word)| strsim::normalized_damerau_levenshtein(one, word));
            match best.fold(0.0, f64::max) {
                _ if is_placeholder(expected) => 0.4,
                near if near >= 0.5 => near,
                _ => 0.0,
            }
        });
        matched.sum::<f64>() / (expected.len() + words.len()) as f64
    };
    patterns
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or_default()
}

/// The remedy for an unknown word: the one that it resembles, or else all that are known.
pub(in crate::drill) fn suggest<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |one: &str| {
        strsim::normalized_damerau_levenshtein(&one.to_lowercase(), &word.to_lowercase())
    };
    match known
        .iter()
        .rev()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(best) if likeness(best) >= 0.6 => format!("did you mean `{best}`?"),
        Some(_) => format!("use one of {}", known.join(", ")),
        None => "there is none".to_owned(),
    }
}
