//! The `ctxfold` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    ctxfold_cli::execute(std::env::args_os().collect(), std::env::current_exe().ok()).into()
}
