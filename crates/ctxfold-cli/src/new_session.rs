//! `compact --to session`: a new session that starts from a fold, where the log's agent finds it.
//!
//! The fold is asked for as the agent's plugin would ask. So its messages are stored under its handle,
//! and both the plugin and this command can go on from it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use ctxfold::internal::{NewSession, PluginRequest, SessionStart, grouped};
use ctxfold::{Config, HttpModel, Model, Transcript};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::failure::Failure;
use crate::machine::ThisMachine;
use crate::settings::parse_switch;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, tell};

/// No agent is waiting, so only the model's own deadlines should end a summary.
const SUMMARY_SECONDS: u32 = 24 * 60 * 60;

/// How to fold.
pub(crate) struct Order<'a> {
    pub(crate) config: &'a Config,
    pub(crate) window: Option<usize>,
    pub(crate) model: Option<HttpModel>,
    pub(crate) focus: Option<&'a str>,
}

/// The part of a plugin's reply that is needed here.
#[derive(Deserialize)]
struct Reply {
    fold: Option<Fold>,
    notice: String,
}

#[derive(Deserialize)]
struct Fold {
    text: String,
    keep_from: usize,
}

/// `is_wanted` says whether a context of so many tokens is to be folded.
pub(crate) async fn write(
    transcript: &Transcript,
    order: Order<'_>,
    is_wanted: impl Fn(usize) -> bool,
    store: &StoreFlag,
) -> Result<(), Failure> {
    let log = transcript.resumable().map_err(ctxfold::Error::from)?;
    let by_variable =
        std::env::var("CTXFOLD_NO_MESSAGES").is_ok_and(|v| parse_switch(&v) == Ok(true));
    if by_variable || !order.config.proxy.keep_messages {
        return Err(Failure::Usage(
            "--to session stores what it folds, and ctxfold is set to store no messages".into(),
        ));
    }
    // The agent will send its prompt and tools too, which only the provider's count shows.
    let unlogged = transcript.calibration().map_or(0, |known| known.unlogged);
    let tokens = transcript.history().tokens() + unlogged;
    if !is_wanted(tokens) {
        tell(format_args!("No session was written: no fold is due at {} tokens.", grouped(tokens)));
        return Ok(());
    }
    let here = Path::new(".").canonicalize().map_err(|why| Failure::at(".".as_ref(), why))?;
    // A log from another machine is resumed in the current folder.
    let folder = log.folder.as_ref().filter(|own| own.is_absolute() && own.is_dir());
    let folder = folder.and_then(|own| own.canonicalize().ok()).unwrap_or(here.clone());

    let head = json!({
        "version": 1, "action": "compact", "agent": log.host, "tokens": tokens,
        "folder": folder.to_str(), "instructions": order.focus, "seconds": SUMMARY_SECONDS,
    });
    let Reply { fold, notice } = fold(&head, &log.messages, order, store).await?;
    let Some(Fold { text, keep_from }) = fold else {
        tell(format_args!("No session was written: {notice}."));
        return Ok(());
    };
    let seed = ring::rand::generate(&ring::rand::SystemRandom::new())
        .map_err(|_| Failure::Failed("the system gave no random numbers".into()))?;
    let start = SessionStart {
        fold: &text,
        keep_from,
        tokens_before: tokens,
        folder: &folder,
        time: SystemTime::now(),
        seed: seed.expose(),
    };
    let session = log.session(&start, &ThisMachine).map_err(ctxfold::Error::from)?;
    save(&session).map_err(|why| Failure::at(&session.path, why))?;

    tell(format_args!("ctxfold {notice}."));
    tell(format_args!("Wrote a new session, {}. This resumes it:", session.path.display()));
    let command = Vec::from_iter(session.command.iter().map(|word| for_shell(word))).join(" ");
    match folder == here {
        true => print(&format!("{command}\n")),
        false => print(&format!("cd {} && {command}\n", for_shell(&folder.to_string_lossy()))),
    }
}

/// `head` has all of a plugin's request but its `messages`.
async fn fold(
    head: &serde_json::Value,
    messages: &[String],
    order: Order<'_>,
    store: &StoreFlag,
) -> Result<Reply, Failure> {
    #[derive(serde::Serialize)]
    struct Request<'a> {
        #[serde(flatten)]
        head: &'a serde_json::Value,
        messages: Box<RawValue>,
    }
    let failed = |why: serde_json::Error| Failure::Failed(why.to_string());
    let messages = RawValue::from_string(format!("[{}]", messages.join(","))).map_err(failed)?;
    let request = serde_json::to_string(&Request { head, messages }).map_err(failed)?;

    let mut config = order.config.clone();
    config.proxy.summaries = true;
    let model = order.model.map(|model| Arc::new(model) as Arc<dyn Model>);
    let (request, store) = (PluginRequest::parse(&request)?, store.open().await?);
    let reply = request.answer(config, order.window, store, model).await?;
    serde_json::from_value(json!(reply)).map_err(failed)
}

/// The file is whole or absent, only its owner can read it, and it replaces no other.
fn save(session: &NewSession) -> io::Result<()> {
    let folder = session.path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(session.text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&session.path).map(drop).map_err(|failed| failed.error)
}

fn for_shell(word: &str) -> String {
    match word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
