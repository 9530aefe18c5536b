//! Recall for `recall` and `mcp`: from a file or the store, or through a proxy.

use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;
use ctxfold::{Error, Message, Recall, RecallRequest};
use ctxfold_proxy::RemoteRecall;

use crate::failure::Failure;
use crate::folder::Folder;
use crate::source::Source;
use crate::store_flag::StoreFlag;

#[derive(clap::Args)]
pub(crate) struct ReaderFlags {
    /// Ask this proxy for folds instead of the store, with the agent's key from CTXFOLD_API_KEY
    #[arg(long, value_name = "URL", env = "CTXFOLD_PROXY", hide_env_values = true)]
    proxy: Option<String>,

    #[command(flatten)]
    store: StoreFlag,
}

pub(crate) enum Reader {
    Local(Recall),
    Remote { proxy: RemoteRecall, handle: String },
}

impl ReaderFlags {
    /// A flag beats a variable, so `--store` beats `CTXFOLD_PROXY`.
    pub(crate) fn drop_outranked_proxy(&mut self, matches: &ArgMatches) {
        let is_flag = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        self.proxy.take_if(|_| is_flag("store") && !is_flag("proxy"));
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.store.place().and(self.remote()).map(drop)
    }

    /// As [`Source::find`], but with a proxy, what is no file is a handle. Of a log, `live` reads
    /// only the live context.
    pub(crate) async fn find(&self, source: &Path, live: bool) -> Result<Reader, Failure> {
        if self.proxy.is_some() && !Source::is_file(source) {
            return self.of_handle(&source.to_string_lossy()).await;
        }
        Ok(Reader::Local(match Source::find(source, &self.store).await? {
            Source::Transcript(transcript) if live => Recall::of_history(transcript.history()),
            source => source.recall().await?,
        }))
    }

    pub(crate) async fn folder(&self, source: &Path) -> Option<Folder> {
        match self.proxy {
            Some(_) => source.is_dir().then(|| Folder(source.into())),
            None => Source::folder(source, &self.store).await,
        }
    }

    /// `handle` is never taken for a path or a conversation's name, so a model may choose it.
    pub(crate) async fn of_handle(&self, handle: &str) -> Result<Reader, Failure> {
        if let Some(proxy) = self.remote()? {
            return Ok(Reader::Remote { proxy, handle: handle.into() });
        }
        let Some(store) = self.store.open_existing().await? else {
            let place = self.store.place()?;
            return Err(Failure::Failed(format!("{place}: there is no store yet, so no fold")));
        };
        Ok(Reader::Local(Recall::of_handle(store, handle).await?))
    }

    fn remote(&self) -> Result<Option<RemoteRecall>, Failure> {
        let key = std::env::var("CTXFOLD_API_KEY").ok().filter(|key| !key.trim().is_empty());
        Ok(self.proxy.as_ref().map(|url| RemoteRecall::new(url, key.as_deref())).transpose()?)
    }
}

impl Reader {
    pub(crate) async fn answer(
        self,
        request: &RecallRequest,
        max_tokens: usize,
    ) -> Result<String, Error> {
        match self {
            Self::Local(recall) => recall.max_tokens(max_tokens).answer(request).await,
            Self::Remote { proxy, handle } => proxy.answer(&handle, request, max_tokens).await,
        }
    }

    pub(crate) async fn search(&self, query: &str) -> Result<Vec<usize>, Error> {
        match self {
            Self::Local(recall) => recall.search(query).await,
            Self::Remote { proxy, handle } => proxy.search(handle, query).await,
        }
    }

    pub(crate) async fn message(&self, number: usize) -> Result<Message, Error> {
        match self {
            Self::Local(recall) => recall.message(number).await,
            Self::Remote { proxy, handle } => proxy.message(handle, number).await,
        }
    }
}
