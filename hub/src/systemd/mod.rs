//! The hub as a systemd service. Without systemd, the hub runs as any other process.

mod notify;
mod sockets;
pub(crate) mod systemctl;

pub(crate) use self::notify::attend;
pub use self::sockets::inherit;
pub(crate) use self::sockets::{close_unused, listener};
