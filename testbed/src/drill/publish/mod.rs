//! Writes a run's report as files: a page for people, and JUnit XML for CI.
//!
//! Both are built with maud, which escapes all that it is not told is markup.

mod junit;
mod lanes;
mod page;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::history::Entry;
use super::report::Report;
use super::timeline::Said;

/// What the files tell of a drill besides its verdicts.
#[derive(Default)]
pub(super) struct Story {
    pub summary: String,
    pub history: Vec<Entry>,
    pub lines: Vec<Said>,
}

impl Story {
    fn transcript(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Files {
    /// Write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Files {
    /// Finds a path that cannot be written before the drills run, and empties an earlier run's
    /// report, which CI would take for that of a run that is cut short.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.html.is_none() || self.html != self.junit,
            "--html and --junit name the same file; give each its own"
        );
        for path in self.html.iter().chain(&self.junit) {
            ensure!(
                path.extension()
                    .is_none_or(|end| end != "yaml" && end != "yml"),
                "{} looks like a drill file; put the report's own name after --html or --junit",
                path.display()
            );
        }
        self.html
            .iter()
            .chain(&self.junit)
            .try_for_each(|path| save(path, ""))
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        let html = self
            .html
            .as_ref()
            .map(|path| save(path, &page::render(report)));
        let junit = self
            .junit
            .as_ref()
            .map(|path| save(path, &junit::render(report)));
        html.into_iter().chain(junit).collect()
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder
        .and_then(|()| fs::write(path, text))
        .with_context(|| {
            format!(
                "cannot write the report {}; name a file in a folder of yours",
                path.display()
            )
        })
}

/// XML has no way to write most control characters, and others would reorder the text around them.
fn printable(markup: maud::Markup) -> String {
    let unfit = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    markup.into_string().replace(unfit, "\u{fffd}")
}
