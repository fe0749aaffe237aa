//! Finds drills: built into the program, or in an operator's files.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use include_dir::{Dir, include_dir};

use super::file::{Drill, suggest};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/drills");
const LARGEST_FILE_MIB: u32 = 1;

/// The names of the built-in drills, in order.
pub(super) fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = BUILT_IN
        .files()
        .filter_map(|file| file.path().file_stem()?.to_str())
        .collect();
    names.sort_unstable();
    names
}

/// The text of the built-in drill of that name, or else of the file at that path.
pub(super) fn source(name: &str) -> Result<Cow<'static, [u8]>> {
    if let Some(file) = BUILT_IN.get_file(format!("{name}.yaml")) {
        return Ok(file.contents().into());
    }
    if !name.contains(['/', '.']) && !Path::new(name).exists() {
        match suggest(name, names()) {
            near if near.ends_with('?') => {
                bail!("there is no drill or file named `{name}`; {near}")
            }
            _ => bail!(
                "there is no drill or file named `{name}`; see `holdfast-testbed drill --list`"
            ),
        }
    }
    let bytes = holdfast_files::read(Path::new(name), LARGEST_FILE_MIB).with_context(|| {
        format!(
            "cannot read {name}; give a drill file, or a name from `holdfast-testbed drill --list`"
        )
    })?;
    Ok(bytes.into())
}

pub(super) fn load(name: &str) -> Result<Drill> {
    let stem = Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    Drill::parse(&stem, &source(name)?).map_err(|mistake| anyhow!("{name}, {mistake}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_device_is_no_drill() {
        let refusal = format!("{:#}", super::source("/dev/null").unwrap_err());
        assert!(refusal.contains("a device"), "{refusal}");
    }

    #[test]
    fn every_built_in_drill_parses_and_is_in_the_manual() {
        let manual = include_str!("../../../docs/drills.md");
        for name in super::names() {
            assert!(!super::load(name).unwrap().summary.is_empty(), "{name}");
            assert!(manual.contains(&format!("| `{name}` |")), "{name}");
        }
    }
}
