//! The `ctxfold` command.

fn main() {}
