//! Reads the files that people hand to Holdfast's programs.

mod bounded;
mod keys;
mod mistake;
mod table;
mod text;
pub mod yaml;

pub use bounded::read;
pub use mistake::Mistake;
pub use table::table;
pub use text::{decode, text};
