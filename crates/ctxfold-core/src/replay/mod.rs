//! Scoring a way of keeping context on a recorded conversation: whether the model could still see
//! what the agent went on to use, and what the requests would have cost.

mod policy;
mod reuse;
mod score;
mod shown;
mod views;

pub use policy::{Baseline, Policy};
pub use reuse::{Step, steps};
pub use score::{Prices, Score, Sent, Tally};
pub use shown::Shown;
pub use views::Views;
