//! A strict, scriptable provider and history generators for ctxfold's tests.
//!
//! This crate judges ctxfold from outside, so it shares no code with it and works on plain JSON.
//!
//! ```
//! use ctxfold_testkit::{Api, Script, validate};
//!
//! let whole = Script::parse("S U A(th,c1,c2) T(c1) T(c2) A U");
//! let orphan = Script::parse("S U A T(c1)");
//! for api in Api::ALL {
//!     assert_eq!(validate(api, &whole.body(api)), Ok(()));
//!     assert!(validate(api, &orphan.body(api)).is_err());
//! }
//! ```

mod api;
mod json;
mod provider;
mod rules;
mod script;
mod signature;
mod tokens;

pub use api::Api;
pub use provider::{Answer, Outcome, Provider, ProviderBuilder, Received};
pub use rules::{Rules, validate};
pub use script::{Call, Habit, Role, Script, Shape, Thinking, Turn, scripts};
pub use signature::sign;
pub use tokens::{IMAGE_TOKENS, count_text, count_tokens, texts};
