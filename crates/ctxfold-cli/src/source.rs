//! Finding the conversation that a command's SOURCE names.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ctxfold::internal::{Export, Recording, export_of};
use ctxfold::{Message, Recall, Store, Transcript};

use crate::failure::Failure;
use crate::folder::Folder;
use crate::input::{read_exported, read_transcript};
use crate::output::Output;
use crate::sessions::{Session, changed, held_in};
use crate::store_flag::StoreFlag;
use crate::terminal::tell;

pub(crate) const OVERWRITES_SOURCE: &str =
    "-o names the file that the conversation is read from: choose another";

pub(crate) enum Source {
    Transcript(Box<Transcript>),
    Conversation { store: Arc<dyn Store>, name: String },
    Fold { store: Arc<dyn Store>, handle: String },
}

impl Source {
    /// The first that exists of a file (or `-`), an agent's exported session, a conversation and a
    /// fold called `source`.
    pub(crate) async fn find(source: &Path, flag: &StoreFlag) -> Result<Self, Failure> {
        if Self::is_file(source) {
            return Ok(Self::Transcript(Box::new(read_transcript(source)?)));
        }
        if let Some(export) = Self::export(source) {
            return Ok(Self::Transcript(Box::new(read_exported(source, &export)?)));
        }
        let place = flag.place()?;
        let Some(store) = flag.open_existing().await? else {
            return Err(missing(source, format!("there is no store at {place}")));
        };
        let name = source.to_string_lossy().into_owned();
        if store.conversation(&name).await?.is_some() {
            Ok(Self::Conversation { store, name })
        } else if store.fold(&name).await?.is_some() {
            Ok(Self::Fold { store, handle: name })
        } else {
            Err(missing(source, format!("{place} has no such conversation or fold")))
        }
    }

    /// [`Source::find`], with the name that it was found under. For a folder, or for nothing, it is the last
    /// session that was held there, or else the newest transcript in the folder.
    pub(crate) async fn or_last(
        source: Option<&Path>,
        flag: &StoreFlag,
    ) -> Result<(Self, PathBuf), Failure> {
        let mut failure = None;
        for name in Self::names(source, flag).await? {
            match Self::find(&name, flag).await {
                Ok(found) => {
                    if Some(&*name) != source {
                        let kind = if matches!(found, Self::Fold { .. }) {
                            " that was folded"
                        } else {
                            ""
                        };
                        tell(format_args!("Reading the last session{kind}, {}", name.display()));
                    }
                    return Ok((found, name));
                }
                Err(why) => failure = failure.or(Some(why)),
            }
        }
        Err(failure.expect("there is a name"))
    }

    /// What `source` may stand for, the newest first. There is at least one.
    pub(crate) async fn names(
        source: Option<&Path>,
        flag: &StoreFlag,
    ) -> Result<Vec<PathBuf>, Failure> {
        let folder = match source {
            Some(source) if Self::folder(source, flag).await.is_none() => {
                return Ok(vec![source.into()]);
            }
            _ => source.unwrap_or(Path::new(".")),
        };
        let name = |session| match session {
            Session::Stored { handle } => handle.into(),
            Session::Log(file) => file,
        };
        let mut names = Vec::from_iter(
            held_in(folder, flag.open_existing().await?.as_deref()).await?.into_iter().map(name),
        );
        if names.is_empty() && source.is_some() {
            names.extend(Folder(folder.into()).files().flatten());
            names.sort_by_cached_key(|file| Reverse(changed(file)));
            if !names.is_empty() {
                tell(format_args!(
                    "No session was held in {}, so its files are read.",
                    folder.display()
                ));
            }
        }
        let none =
            "no session of ctxfold run or of an agent whose logs it reads was held in this folder";
        match (names.is_empty(), source) {
            (false, _) => Ok(names),
            (true, Some(_)) => {
                Err(Failure::at(folder, format!("{none}, and it has no .json or .jsonl file")))
            }
            (true, None) => {
                Err(Failure::Usage(format!("{none}: name a file, a folder or a handle")))
            }
        }
    }

    /// Refuses an `output` that is one of the store's files, if it is read from those.
    pub(crate) fn protect_store(
        &self,
        output: Option<&Path>,
        flag: &StoreFlag,
    ) -> Result<(), Failure> {
        for file in if matches!(self, Self::Transcript(_)) { Vec::new() } else { flag.files()? } {
            if Output::new(output, &file)?.replaces_input() {
                return Err(Failure::Usage(OVERWRITES_SOURCE.into()));
            }
        }
        Ok(())
    }

    /// All of its messages. Those of a stored conversation come as a list, with no fold.
    pub(crate) async fn transcript(self) -> Result<Transcript, Failure> {
        let recording = match self {
            Self::Transcript(transcript) => return Ok(*transcript),
            Self::Conversation { store, name } => Recording::of_conversation(store, &name).await?,
            Self::Fold { store, handle } => {
                tell(format_args!(
                    "warning: the store has {handle} only up to that fold, and without its system prompt and tools"
                ));
                Recording::of_handle(store, &handle).await?
            }
        };
        let history = recording.history();
        let messages = history
            .fixed()
            .iter()
            .chain((1..=history.len()).filter_map(|number| history.message(number)));
        let key = history.format().messages_key();
        let body =
            format!("{{\"{key}\":[{}]}}", Vec::from_iter(messages.map(Message::json)).join(","));
        Transcript::parse(body).map_err(|why| Failure::Failed(why.to_string()))
    }

    pub(crate) fn is_file(source: &Path) -> bool {
        source == Path::new("-") || source.metadata().is_ok_and(|found| !found.is_dir())
    }

    /// Whether `source` is in a file or with an agent, and so not in our store.
    pub(crate) fn is_transcript(source: &Path) -> bool {
        Self::is_file(source) || Self::export(source).is_some()
    }

    fn export(source: &Path) -> Option<Export> {
        export_of(source.to_str()?)
    }

    /// The folder called `source`, unless a conversation or a fold has that name.
    pub(crate) async fn folder(source: &Path, flag: &StoreFlag) -> Option<Folder> {
        let is_folder = source.is_dir() && Self::find(source, flag).await.is_err();
        is_folder.then(|| Folder(source.into()))
    }

    pub(crate) async fn recall(self) -> Result<Recall, Failure> {
        Ok(match self {
            Self::Transcript(transcript) => Recall::of_history(transcript.full_history()),
            Self::Conversation { store, name } => Recall::of_conversation(store, &name).await?,
            Self::Fold { store, handle } => Recall::of_handle(store, &handle).await?,
        })
    }
}

fn missing(source: &Path, in_store: String) -> Failure {
    let on_disk = match source.try_exists() {
        Ok(true) => "it is a folder".into(),
        Ok(false) => "there is no such file".into(),
        Err(cause) => cause.to_string(),
    };
    Failure::at(source, format!("{on_disk}, and {in_store}"))
}
