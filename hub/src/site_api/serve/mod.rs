//! The site's objects and sessions, as much of Kubernetes' API as `kubectl` needs.

mod discovery;
mod render;
mod routes;
mod upgrade;
mod watch;

pub(super) use self::routes::Routes;
