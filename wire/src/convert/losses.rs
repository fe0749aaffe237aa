//! Names the fields that a conversion drops.

const MAX_NAMES: usize = 16;
const MAX_NAME_LENGTH: usize = 128;

#[derive(Default)]
pub(super) struct Losses {
    /// The fields around the one being converted. Indices and map keys are left out, so that a
    /// field is named once and nothing of the object's content is.
    pub(super) path: Vec<&'static str>,
    pub(super) names: Vec<String>,
}

impl Losses {
    /// Notes a member of the field being converted.
    pub(super) fn note(&mut self, member: &str) {
        if self.names.len() == MAX_NAMES {
            return;
        }
        let parents = self
            .path
            .iter()
            .flat_map(|parent| parent.chars().chain(['.']));
        let member = member.chars().map(|letter| match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '#' | '-' | '_' => letter,
            _ => '?',
        });
        let name = parents.chain(member).take(MAX_NAME_LENGTH).collect();
        if !self.names.contains(&name) {
            self.names.push(name);
        }
    }
}
