//! Figures, their targets, and the two ways to print them.

use std::fmt::Write;

use serde_json::{Map, Value, json};

/// The unit of a figure that is one measurement over another.
const RATIO: &str = "x";

pub(super) struct Report {
    machine: String,
    /// Targets are for release builds at full size.
    is_judged: bool,
    figures: Vec<Figure>,
}

pub(super) struct Figure {
    key: String,
    unit: &'static str,
    /// In rising order.
    samples: Vec<f64>,
    at_most: Option<f64>,
}

impl Report {
    pub(super) fn new(machine: String, is_judged: bool) -> Self {
        Self {
            machine,
            is_judged,
            figures: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.figures.is_empty()
    }

    pub(super) fn add(
        &mut self,
        key: impl Into<String>,
        unit: &'static str,
        samples: &[f64],
    ) -> &mut Figure {
        let mut samples = samples.to_vec();
        samples.sort_by(f64::total_cmp);
        self.figures.push_mut(Figure {
            key: key.into(),
            unit,
            samples,
            at_most: None,
        })
    }

    /// Compares round by round, so that a slow spell of the machine counts against both.
    pub(super) fn add_ratio(&mut self, key: &str, ours: &[f64], theirs: &[f64]) -> &mut Figure {
        let ratios = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs);
        self.add(key, RATIO, &ratios.collect::<Vec<_>>())
    }

    pub(super) fn to_json(&self) -> Value {
        let (mut ratios, mut figures) = (Map::new(), Map::new());
        for figure in &self.figures {
            if figure.unit == RATIO {
                ratios.insert(figure.key.clone(), json!(figure.median()));
            }
            let details = json!({
                "unit": figure.unit, "median": figure.median(),
                "min": figure.samples.first(), "max": figure.samples.last(),
                "samples": figure.samples.len(), "at_most": figure.at_most, "met": self.met(figure),
            });
            figures.insert(figure.key.clone(), details);
        }
        json!({"version": 1, "machine": self.machine, "ratios": ratios, "figures": figures})
    }

    pub(super) fn to_table(&self) -> String {
        let width = self.figures.iter().map(|figure| figure.key.len()).max();
        let width = width.unwrap_or_default();
        let mut table = format!("{}\n\n", self.machine);
        let mut row = |[key, median, unit, spread, target]: [&str; 5]| {
            let line = format!("{key:width$}  {median:>7} {unit:7} {spread:18} {target}");
            let _ = writeln!(table, "{}", line.trim_end());
        };
        row(["FIGURE", "MEDIAN", "", "SPREAD", "TARGET"]);
        for figure in &self.figures {
            let spread = match figure.samples[..] {
                [min, .., max] => format!("{} to {}", rounded(min), rounded(max)),
                _ => String::new(),
            };
            let target = match (figure.at_most, self.met(figure)) {
                (None, _) => String::new(),
                (Some(most), None) => format!("at most {most}: not judged"),
                (Some(most), Some(true)) => format!("at most {most}: met"),
                (Some(most), Some(false)) => format!("at most {most}: MISSED"),
            };
            let median = rounded(figure.median());
            row([&figure.key, &median, figure.unit, &spread, &target]);
        }
        table
    }

    fn met(&self, figure: &Figure) -> Option<bool> {
        let most = figure.at_most.filter(|_| self.is_judged)?;
        Some(figure.median() <= most)
    }
}

impl Figure {
    pub(super) fn at_most(&mut self, target: f64) {
        self.at_most = Some(target);
    }

    fn median(&self) -> f64 {
        median(&self.samples)
    }
}

/// Not a number if there are no samples, which meets no target.
pub(super) fn median(samples: &[f64]) -> f64 {
    let negated: Vec<f64> = samples.iter().map(|sample| -sample).collect();
    f64::midpoint(percentile(samples, 50), -percentile(&negated, 50))
}

/// The smallest sample that `percent` of all are no larger than.
pub(super) fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() * percent).div_ceil(100).saturating_sub(1);
    sorted.get(rank).copied().unwrap_or(f64::NAN)
}

/// Three digits that count, and all of a large number.
fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        size if size >= 1.0 => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_and_percentiles_are_those_of_the_textbook() {
        assert_eq!(median(&[3.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[4.0, 1.0, 2.0, 9.0]), 3.0);
        assert!(median(&[]).is_nan());
        let hundreds = Vec::from_iter((1..=200).rev().map(f64::from));
        assert_eq!(percentile(&hundreds, 99), 198.0);
    }

    #[test]
    fn a_ratio_pairs_rounds_and_is_judged_by_its_median() {
        let mut report = Report::new("a machine".into(), true);
        let (ours, theirs) = ([10.0, 3.0, 1.0], [5.0, 6.0, 4.0]);
        report.add_ratio("good", &ours, &theirs).at_most(0.5);
        report.add("bad", "ms", &[201.0]).at_most(200.0);
        report.add("empty", "ms", &[]).at_most(200.0);
        let json = report.to_json();
        assert_eq!(json["ratios"], json!({"good": 0.5}));
        let met = ["good", "bad", "empty"].map(|key| json["figures"][key]["met"].as_bool());
        assert_eq!(met, [Some(true), Some(false), Some(false)]);
        let table = report.to_table();
        assert!(table.contains("good     0.500 x       0.250 to 2         at most 0.5: met"));
        assert!(table.contains("at most 200: MISSED"));

        report.is_judged = false;
        assert!(report.to_json()["figures"]["good"]["met"].is_null());
    }
}
