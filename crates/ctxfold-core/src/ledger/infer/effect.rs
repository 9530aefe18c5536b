//! Whether a call did what it set out to do.

use super::output::{Outcome, Output};
use crate::text::sentences::FULL_STOPS;

/// A higher status means that the shell was stopped, or timed out, at a place that is not known.
const LAST_PLAIN_STATUS: i32 = 123;
const REFUSAL_BYTES: usize = 300;

/// What a result must show for an effect to be certain.
#[derive(Clone, Debug, Default)]
pub(crate) enum Proof {
    /// Nothing would be enough.
    #[default]
    None,
    /// The tool says that it succeeded.
    Confirmation,
    Shell(ShellProof),
}

#[derive(Clone, Debug)]
pub(crate) struct ShellProof {
    /// Whether the script can end with status 0 only if this command succeeded.
    pub(crate) by_status: bool,
    /// Whether the command runs and succeeds unless one of `programs`, or the shell, complains.
    pub(crate) by_silence: bool,
    /// How their complaints start.
    pub(crate) programs: Vec<String>,
}

impl Proof {
    /// Whether `output` proves the change to `path`.
    pub(crate) fn shows_change(&self, path: &str, output: &Output) -> bool {
        let (text, name) = (&output.body, path.rsplit('/').next().unwrap_or(path));
        match self {
            Self::None => false,
            Self::Confirmation => matches!(output.outcome, Outcome::Confirmed | Outcome::Exited(0)),
            Self::Shell(_) if text.contains("cd: ") || text.contains(":cd:") => false,
            Self::Shell(proof) => {
                let has_ended = match output.outcome {
                    Outcome::Exited(0) if proof.by_status => return true,
                    Outcome::Exited(0) => true,
                    Outcome::Exited(1..=LAST_PLAIN_STATUS) => !text.trim().is_empty(),
                    // Any text at all may be a refusal to run it.
                    Outcome::Unknown => text.trim().is_empty(),
                    _ => false,
                };
                let complains = |line: &str| {
                    line.contains(": ") && line.contains(name)
                        || line.contains("sh: ")
                        || proof.is_complaint(line)
                };
                has_ended
                    && proof.by_silence
                    && !output.is_shortened
                    && !text.lines().any(complains)
            }
        }
    }

    /// Whether `output` is that of a file which was read.
    pub(crate) fn shows_read(&self, output: &Output) -> bool {
        // One sentence with no status may as well be a refusal to read it.
        let is_sentence = !output.body.contains('\n') && output.body.ends_with(FULL_STOPS);
        match self {
            _ if output.outcome.may_be_failure() => false,
            _ if output.outcome == Outcome::Unknown
                && is_sentence
                && output.body.len() < REFUSAL_BYTES =>
            {
                false
            }
            Self::None => false,
            Self::Confirmation => true,
            Self::Shell(proof) => {
                let complains = |line: &str| proof.is_complaint(line) || line.contains(": cd: ");
                let has_run =
                    proof.by_silence || proof.by_status && output.outcome == Outcome::Exited(0);
                has_run && !output.body.lines().any(complains)
            }
        }
    }
}

impl ShellProof {
    fn is_complaint(&self, line: &str) -> bool {
        self.programs.iter().any(|program| line.starts_with(program))
    }
}
