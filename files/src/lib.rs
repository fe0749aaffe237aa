//! Reads the files that people hand to Holdfast's programs.

mod bounded;

pub use bounded::read;
