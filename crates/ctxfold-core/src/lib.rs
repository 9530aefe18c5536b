//! The decisions behind ctxfold.
