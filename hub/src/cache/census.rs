//! All that the views hold of one resource, for the hub's own use and never for a caller.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form};

use super::objects::Stored;
use super::state::State;
use super::view::{Source, View, ViewKey};

impl Stored {
    pub(crate) fn version(&self) -> Version {
        self.version
    }
}

impl State {
    /// Changes whenever [`Self::census`] may have.
    pub(crate) fn census_stamp(&self, api_version: &str, plural: &str) -> u64 {
        let mut stamp = DefaultHasher::new();
        for (_, view) in self.whole_lists(api_version, plural) {
            (view.header.version, view.members.len()).hash(&mut stamp);
        }
        stamp.finish()
    }

    /// The newest copy of each object, by namespace and name.
    pub(crate) fn census(
        &self,
        api_version: &str,
        plural: &str,
    ) -> BTreeMap<String, (Encoding, Stored)> {
        let mut newest = BTreeMap::<String, (Encoding, Stored)>::new();
        for (key, view) in self.whole_lists(api_version, plural) {
            for (name, object) in &view.members {
                if newest
                    .get(name)
                    .is_none_or(|(_, seen)| seen.version < object.version)
                {
                    newest.insert(name.clone(), (key.representation.encoding, object.clone()));
                }
            }
        }
        newest
    }

    fn whole_lists(
        &self,
        api_version: &str,
        plural: &str,
    ) -> impl Iterator<Item = (&ViewKey, &View)> {
        self.views.iter().filter(move |(key, _)| {
            key.scope.resource.is(api_version, plural)
                && key.source == Source::List
                && key.representation.form == Form::Whole
        })
    }
}
