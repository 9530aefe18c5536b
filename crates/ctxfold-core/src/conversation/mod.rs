//! A conversation: its history, the record of a fold, and the view that the two give.

pub(crate) mod answers;
pub(crate) mod cuts;
mod edited;
pub(crate) mod excerpts;
mod fold;
pub(crate) mod fold_text;
mod habits;
mod history;
mod identity;
mod markdown;
mod outline;
pub(crate) mod pairing;
mod parts;
pub(crate) mod passages;
mod read_cache;
mod references;
mod request;
pub(crate) mod standing;
mod stored_fold;
mod title;
mod tool_mentions;
mod view;

pub use cuts::count_turns;
pub(crate) use excerpts::without_excerpts;
pub use excerpts::{ExcerptPlace, Excerpts};
pub use fold::{Fold, Summary};
pub use habits::{Habits, Watch};
pub use history::History;
pub(crate) use history::{OpeningNotes, TailForm};
pub use identity::{MessageId, chain_ids, handle};
pub use outline::{Anchor, Outline};
pub use parts::HistoryParts;
pub use read_cache::ReadCache;
pub use request::Request;
pub use title::title_of;
pub use view::ViewSize;
