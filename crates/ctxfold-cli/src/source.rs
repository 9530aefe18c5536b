//! Finding the conversation that a command's SOURCE names.

use std::path::Path;
use std::sync::Arc;

use ctxfold::{Recall, Store, Transcript};

use crate::failure::Failure;
use crate::folder::Folder;
use crate::input::read_transcript;
use crate::store_flag::StoreFlag;

pub(crate) enum Source {
    Transcript(Box<Transcript>),
    Conversation { store: Arc<dyn Store>, name: String },
    Fold { store: Arc<dyn Store>, handle: String },
}

impl Source {
    /// The first that exists of a file (or `-`), a conversation and a fold called `source`.
    pub(crate) async fn find(source: &Path, flag: &StoreFlag) -> Result<Self, Failure> {
        if Self::is_file(source) {
            return Ok(Self::Transcript(Box::new(read_transcript(source)?)));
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

    pub(crate) fn is_file(source: &Path) -> bool {
        source == Path::new("-") || source.metadata().is_ok_and(|found| !found.is_dir())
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
