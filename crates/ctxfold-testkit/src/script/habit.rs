//! What real clients do to a history when they resend it.

use super::{Role, Script, Turn};

/// How many turns a client keeps whole or at all. In the tests' windows that is above the trigger.
const KEPT_TURNS: usize = 44;

/// One way of changing a history from step to step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Habit {
    /// The start of a reply ends each request.
    Prefill,
    /// A user's message ends each request, and is gone from the next.
    ReminderMessage,
    /// The last result has a line more, until the next request.
    ReminderInResult,
    /// A tagged note is on the user's latest message alone.
    MovingNote,
    /// A system message always follows the user's latest.
    MovingInstruction,
    /// The first message counts the steps.
    Clock,
    /// Old results give way to a placeholder.
    BlankedResults,
    /// Only the first request and the latest turns are sent.
    SlidingWindow,
    /// Only the last reply has its reasoning, and a field of the SDK's.
    PassingFields,
}

impl Habit {
    /// Every habit.
    pub const ALL: [Self; 9] = [
        Self::Prefill,
        Self::ReminderMessage,
        Self::ReminderInResult,
        Self::MovingNote,
        Self::MovingInstruction,
        Self::Clock,
        Self::BlankedResults,
        Self::SlidingWindow,
        Self::PassingFields,
    ];

    /// What the client sends for `script` at this step.
    pub fn applied(self, mut script: Script, step: usize) -> Script {
        let turns = &mut script.turns;
        let said = |role, text: String| Turn { role, text, ..Turn::default() };
        let last_of = |turns: &[Turn], role| turns.iter().rposition(|turn| turn.role == role);
        let first_reply =
            turns.iter().position(|turn| turn.role == Role::Assistant).unwrap_or(turns.len());
        let old = turns.len().saturating_sub(KEPT_TURNS).max(first_reply);
        match self {
            Self::Prefill => turns.push(said(Role::Assistant, "Thought:".into())),
            Self::ReminderMessage => turns.push(said(Role::User, format!("This is step {step}."))),
            Self::ReminderInResult => {
                let last = turns.last_mut().filter(|turn| turn.role == Role::Tool);
                last.into_iter().for_each(|turn| turn.text += &format!("\n\nThis is step {step}."));
            }
            Self::MovingNote => last_of(turns, Role::User).into_iter().for_each(|at| {
                turns[at].text.insert_str(0, "<recalled>The shop opens at six.</recalled>\n");
            }),
            Self::MovingInstruction => {
                let at = last_of(turns, Role::User).filter(|at| *at > first_reply);
                at.into_iter()
                    .for_each(|at| turns.insert(at + 1, said(Role::System, "Be brief.".into())));
            }
            Self::Clock => {
                let first = turns.iter_mut().find(|turn| turn.role == Role::User);
                first.into_iter().for_each(|turn| turn.text += &format!(" Tick {}", 1000 + step));
            }
            Self::BlankedResults => {
                let results = turns[..old].iter_mut().filter(|turn| turn.role == Role::Tool);
                results.for_each(|turn| {
                    (turn.text, turn.image) = ("Old output omitted.".into(), false)
                });
            }
            Self::SlidingWindow => {
                let start = (first_reply..=old)
                    .rfind(|at| turns.get(*at).is_some_and(|turn| turn.role == Role::Assistant));
                turns.drain(first_reply..start.unwrap_or(first_reply));
            }
            Self::PassingFields => {
                turns.iter_mut().for_each(|turn| turn.reasoning = None);
                last_of(turns, Role::Assistant).into_iter().for_each(|at| {
                    turns[at].reasoning = Some("Let me see.".into());
                    turns[at].extra.insert("index".into(), 0.into());
                });
            }
        }
        script
    }
}
