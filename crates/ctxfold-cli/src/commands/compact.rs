//! `ctxfold compact`.

use std::path::PathBuf;

use clap::ValueEnum;
use ctxfold::internal::{When, compact_once, count_turns, grouped};
use ctxfold::{Budget, CompactOptions, Compactor, Config, History, Transcript};

use crate::failure::Failure;
use crate::new_session::{self, Order};
use crate::output::Output;
use crate::settings::Settings;
use crate::source::Source;
use crate::store_flag::StoreFlag;
use crate::terminal::{summary_progress, tell};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript or log (- for standard input), a conversation's name, a handle, or a folder for its
    /// last session [default: the last session in this folder]
    source: Option<PathBuf>,

    /// Write here instead of standard output. If it is the input, the original is kept as FILE.orig
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Compact only if the transcript has reached the trigger
    #[arg(long)]
    if_needed: bool,

    /// What the model's summary should give most room to
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,

    /// Keep the last N user or assistant messages, with their tool results, as far as they fit
    #[arg(long, value_name = "N")]
    keep: Option<usize>,

    /// Write this instead of the input's format
    #[arg(long, value_name = "FORMAT")]
    to: Option<Target>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    /// A hand-over note to read, or to paste into any agent
    Markdown,
    /// A new session of the log's own agent (Claude Code or pi). Prints the command that resumes it
    Session,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    if args.to == Some(Target::Session) && args.output.is_some() {
        return Err(Failure::Usage(
            "--to session writes where the agent looks for its sessions: leave out -o".into(),
        ));
    }
    let mut config = args.settings.config()?;
    config.compaction.max_preserved_messages =
        args.keep.or(config.compaction.max_preserved_messages);
    let compactor = compactor(&args, &config)?;
    // An input's version is noted before it is read, so one that is named is checked first.
    let named = args.source.as_deref().filter(|source| Source::is_file(source));
    let checked = named.map(|file| Output::new(args.output.as_deref(), file)).transpose()?;
    let (source, name) = Source::or_last(args.source.as_deref(), &args.store).await?;
    source.protect_store(args.output.as_deref(), &args.store)?;
    let output = checked.map_or_else(|| Output::new(args.output.as_deref(), &name), Ok)?;
    let mut transcript = source.transcript().await?;
    if let Some(title) = transcript.log_title().filter(|_| output.replaces_input()) {
        return Err(Failure::Usage(format!(
            "-o names the agent's own log, which is never written in its format ({title}): choose \
             another file"
        )));
    }
    let budget = match args.settings.find_window(&config).await? {
        Some(window) => compactor.budget(window, transcript.output_cap())?,
        None if args.if_needed && config.loop_control.fold_at.is_none() => {
            return Err(Failure::Usage("--if-needed needs a window: give --window".into()));
        }
        None => Budget::without_window(&config.loop_control),
    };

    if args.to == Some(Target::Session) {
        let model = args.settings.model(&config)?;
        let is_wanted =
            |tokens| !args.if_needed || config.compaction.auto && budget.should_compact(tokens);
        let order =
            Order { config: &config, window: budget.window(), model, focus: args.focus.as_deref() };
        return new_session::write(&transcript, order, is_wanted, &args.store).await;
    }

    let options = CompactOptions::new(budget).focus(args.focus.clone().unwrap_or_default());
    let options = options.on_progress(summary_progress());
    let when = if args.if_needed { When::Due } else { When::Now };
    let result = compact_once(&compactor, transcript.history_mut(), &options, when).await?;
    // This clears the spinner.
    drop(options);
    let account = result
        .map_or_else(|| not_due(&config, &transcript, &budget), |made| made.receipt.to_string());
    let text = match args.to {
        Some(Target::Markdown) => transcript.history().to_markdown(),
        _ => transcript.write(&budget),
    };
    output.write(&text)?;
    tell(account);
    if let Some(title) = transcript.log_title().filter(|_| args.to.is_none()) {
        tell(format_args!(
            "The output is a request body in the {} format, and not in the input's ({title}).",
            transcript.history().format()
        ));
    }
    if let Some(note) = args.keep.and_then(|keep| fewer_kept(transcript.history(), keep)) {
        tell(note);
    }
    if is_renumbered(&transcript) {
        tell("Note: #n counts only the log's live messages, as `recall --live` does.");
    }
    if let Some(cap) = transcript.lowered_cap(&budget).filter(|_| args.to.is_none()) {
        tell(format_args!(
            "The request's output cap was lowered to {} to fit the window.",
            grouped(cap)
        ));
    }
    Ok(())
}

fn compactor(args: &Args, config: &Config) -> Result<Compactor, Failure> {
    let compactor = Compactor::new(config);
    let Some(model) = args.settings.model(config)? else {
        if args.focus.is_some() {
            tell("warning: --focus steers a model's summary, and no model is named");
        }
        return Ok(compactor);
    };
    Ok(compactor.summariser(model))
}

/// Whether a fold's numbers differ from those of the whole log.
fn is_renumbered(transcript: &Transcript) -> bool {
    let (live, full) = (transcript.history(), transcript.full_history());
    let differs = |number| live.message(number) != full.message(number);
    live.fold().is_some_and(|fold| (1..=fold.folded()).any(differs))
}

fn fewer_kept(history: &History, keep: usize) -> Option<String> {
    let folded = history.fold()?.folded();
    let messages: Vec<_> =
        (1..=history.len()).filter_map(|n| history.message(n).cloned()).collect();
    let kept = count_turns(&messages[folded..]);
    (kept < keep.min(count_turns(&messages))).then(|| {
        format!(
            "Note: --keep {keep} could not be honoured. User or assistant messages kept: {kept}."
        )
    })
}

fn not_due(config: &Config, transcript: &Transcript, budget: &Budget) -> String {
    let history = transcript.history();
    let (tokens, trigger) = (grouped(history.tokens()), grouped(budget.trigger().unwrap_or(0)));
    let why = match budget.should_compact(history.tokens()) {
        _ if !config.compaction.auto => "automatic compaction is off".into(),
        true => format!(
            "the system prompt and tools take {} of the {tokens} tokens",
            grouped(history.fixed_tokens())
        ),
        false => format!("{tokens} tokens are below the trigger of {trigger}"),
    };
    format!("Not compacted: {why}.")
}
