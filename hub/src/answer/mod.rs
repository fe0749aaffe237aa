//! What a source yields, a rewriter changes and the encoder writes.
//!
//! Each object comes with its metadata, parsed once by its source, and with the bytes that it came
//! as. Those leave untouched unless a rewriter drops them.

mod content;
mod item;
mod refusal;
pub(crate) mod site_leases;

pub(crate) use self::content::{Answer, Chunk, Content, Events, Frames, Origin, Page, Single};
pub(crate) use self::item::{Frame, Item, Member, Notice};
pub(crate) use self::refusal::Refusal;
