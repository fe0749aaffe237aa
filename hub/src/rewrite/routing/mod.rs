//! Lays what the site knows over the EndpointSlices that the hub serves.

mod additions;
mod plan;
mod register;
mod router;
mod services;
mod site_dns;
mod slice;
mod steering;
#[cfg(test)]
mod tests;
mod view;
mod watch;

pub(crate) use self::router::Router;
