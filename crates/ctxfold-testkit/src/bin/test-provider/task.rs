//! The task: read one gauge a step, with commands that any POSIX shell can run.

use ctxfold_testkit::Answer;
use serde_json::json;

use crate::prompt::{FINISHED, GOAL, Prompt, numbers_after};

const ROW_TOKENS: usize = 15;
/// A row of the large result costs a token a byte, so that agents' limits in bytes let it through.
const DENSE_ROW: &str = "0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7,8,9,0,1,2,3,4";
const SEARCHING: &str = "Searching for the second gauge.";
const READING: &str = "Reading that message whole.";

#[derive(clap::Args)]
pub(crate) struct Task {
    /// How many commands the model runs before it answers
    #[arg(long, default_value_t = 60)]
    steps: usize,

    /// About how many tokens each command prints
    #[arg(long, value_name = "TOKENS", default_value_t = 1500)]
    step_tokens: usize,

    /// The step that prints --large-tokens instead
    #[arg(long, value_name = "STEP")]
    large_step: Option<usize>,

    /// About how many tokens the large step prints
    #[arg(long, value_name = "TOKENS", default_value_t = 36_000)]
    large_tokens: usize,

    /// An image that each step reads too, with Claude Code's tool
    #[arg(long, value_name = "FILE")]
    image: Option<String>,

    /// At the end, find step 2's output with the tool that the fold names, and answer with it
    #[arg(long)]
    recall: bool,
}

impl Task {
    pub(crate) fn next(&self, prompt: &Prompt) -> Answer {
        let step = prompt.finished() + 1;
        let answer = if step <= self.steps {
            let with_image =
                |answer: Answer, file| answer.with_call("Read", json!({"file_path": file}));
            prompt.tools.run(&self.command(step)).map(|run| self.image.iter().fold(run, with_image))
        } else if self.recall {
            self.recall(prompt)
        } else {
            None
        };
        answer.unwrap_or_else(|| Answer::text(self.conclusion()))
    }

    /// A summary from which the task can go on, in tags if they are asked for.
    pub(crate) fn progress(&self, prompt: &Prompt) -> String {
        let (steps, finished) = (self.steps, prompt.finished());
        let text = format!("{GOAL}, {steps} in all.\nDone: {FINISHED}{finished}.\nNext: the rest.");
        match prompt.newest().contains("<summary>") {
            true => format!("<summary>\n{text}\n</summary>"),
            false => text,
        }
    }

    fn conclusion(&self) -> String {
        format!("All {} steps are done.", self.steps)
    }

    /// The command does not hold the line that it prints, so only its result shows that it ran.
    /// That line comes first and last, since agents cut a result from either end.
    fn command(&self, step: usize) -> String {
        let (row, rows) = if self.large_step == Some(step) {
            (format!("%g,{DENSE_ROW}"), self.large_tokens / DENSE_ROW.len())
        } else {
            (
                format!("gauge_{step} sample %g: the level is within its limits"),
                self.step_tokens / ROW_TOKENS,
            )
        };
        let mark = format!("printf '{FINISHED}%d\\n' {step}");
        format!("{mark}; seq -f '{row}' 1 {rows}; {mark}")
    }

    fn recall(&self, prompt: &Prompt) -> Option<Answer> {
        let (tool, handle) = (prompt.recall_tool()?, prompt.handle()?);
        let history = prompt.messages.join("\n");
        let after = |remark| history.rsplit_once(remark).map(|(_, rest)| rest);
        let (remark, arguments) = match (after(READING), after(SEARCHING)) {
            (Some(read), _) => return Some(Answer::text(format!("{}\n{read}", self.conclusion()))),
            (_, Some(found)) => {
                let (before, _) = found.split_once("gauge_2 sample 1:")?;
                (
                    READING,
                    json!({"handle": handle, "message": numbers_after(before, "Message ").last()?}),
                )
            }
            _ => (SEARCHING, json!({"handle": handle, "query": "gauge_2"})),
        };
        Some(prompt.tools.call(tool, arguments)?.with_text(remark))
    }
}
