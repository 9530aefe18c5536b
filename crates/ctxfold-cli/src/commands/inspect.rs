//! `ctxfold inspect`.

use std::fmt::Write;
use std::path::PathBuf;

use ctxfold::internal::grouped;
use ctxfold::{Budget, Compactor, History, Threshold, Transcript};
use serde_json::json;

use crate::failure::Failure;
use crate::input::read_transcript;
use crate::settings::Settings;
use crate::terminal::print;

const BAR_WIDTH: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The transcript, or - for standard input
    file: PathBuf,

    /// Write JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let config = args.settings.config()?;
    let transcript = read_transcript(&args.file)?;
    let budget = match args.settings.find_window(&config).await? {
        Some(window) => Compactor::new(&config).budget(window, transcript.output_cap())?,
        None => Budget::default(),
    };
    print(&if args.json { as_json(&transcript, &budget) } else { as_table(&transcript, &budget) })
}

fn as_json(transcript: &Transcript, budget: &Budget) -> String {
    let history = transcript.history();
    let by_kind: serde_json::Map<_, _> = kinds(history)
        .into_iter()
        .map(|(kind, size)| (kind.replace(' ', "_"), size.into()))
        .collect();
    let report = json!({
        "format": transcript.kind(),
        "messages": history.fixed().len() + history.len(),
        "tool_calls": tool_calls(history),
        "tokens": history.tokens(),
        "tokens_by_kind": by_kind,
        "window": budget.window(),
        "reserve": budget.reserve(),
        "trigger": budget.trigger(),
        "should_compact": budget.should_compact(history.tokens()),
    });
    format!("{report:#}\n")
}

fn as_table(transcript: &Transcript, budget: &Budget) -> String {
    let history = transcript.history();
    let (tokens, messages) = (history.tokens(), grouped(history.fixed().len() + history.len()));
    let (kind, calls) = (transcript.kind(), grouped(tool_calls(history)));
    let mut text = format!(
        "Format: {kind}. Messages: {messages}. Tool calls: {calls}. Tokens: about {}.\n\n",
        grouped(tokens)
    );
    for (kind, size) in kinds(history).into_iter().filter(|(_, size)| *size > 0) {
        let bar = "█".repeat((size * BAR_WIDTH).div_ceil(tokens));
        let _ =
            writeln!(text, "  {kind:<12}{:>10} {:>3}% {bar}", grouped(size), percent(size, tokens));
    }
    format!("{text}\n{}\n", verdict(tokens, budget))
}

fn verdict(tokens: usize, budget: &Budget) -> String {
    let (Some(window), Some(trigger)) = (budget.window(), budget.trigger()) else {
        return "Give --window to see how far the trigger is.".into();
    };
    let rule =
        if budget.first_threshold() == Some(Threshold::Reserve) { "reserve" } else { "ratio" };
    let distance = match trigger.checked_sub(tokens).filter(|left| *left > 0) {
        Some(left) => format!("is {} tokens away", grouped(left)),
        None => "has been reached".into(),
    };
    let (used, window, trigger) = (tokens * 100 / window, grouped(window), grouped(trigger));
    format!("{used}% of a window of {window}. The trigger, {trigger} by the {rule}, {distance}.")
}

fn percent(part: usize, whole: usize) -> usize {
    (part * 100 + whole / 2) / whole
}

fn kinds(history: &History) -> [(&'static str, usize); 7] {
    let sizes = history.breakdown();
    [
        ("system", sizes.system),
        ("tools", sizes.tools),
        ("user", sizes.user),
        ("assistant", sizes.assistant),
        ("reasoning", sizes.reasoning),
        ("tool output", sizes.tool_output),
        ("media", sizes.media),
    ]
}

fn tool_calls(history: &History) -> usize {
    (1..=history.len())
        .filter_map(|number| history.message(number))
        .map(|message| message.tool_calls().len())
        .sum()
}
