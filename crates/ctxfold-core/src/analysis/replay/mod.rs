//! Scoring a way of keeping context on a recorded conversation: whether the model could still see
//! what the agent went on to use, and what the requests would have cost.

mod growing_view;
mod message_list;
mod policy;
mod reuse;
mod score;

pub use growing_view::GrowingView;
pub use message_list::MessageList;
pub use policy::{Baseline, Policy};
pub use reuse::{Step, steps};
pub use score::{Score, Sent, Tally};
