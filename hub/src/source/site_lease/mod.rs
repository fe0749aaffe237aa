//! Leases that the site decides. Its log answers for them, with or without the cloud.

mod answers;
mod edit;
mod reads;
mod rights;

pub(super) use self::answers::SiteLeaseSource;
pub(super) use self::rights::Rights;
