//! The certificates that the cluster signs for a hub: getting, keeping and checking them.

mod keeper;
mod purpose;
mod request;
mod trust;

pub(crate) use self::keeper::{Certificate, Holder, Keeper};
pub(crate) use self::purpose::Purpose;
pub(crate) use self::request::{Application, Error as RequestError, Wait};
pub(crate) use self::trust::{Trust, hub_node};
