//! Moving a conversation from and to Kimi CLI's `context.jsonl`.

use std::sync::Arc;

use ctxfold_core::{Format, KimiEntry, Message, Transcript};

use super::Context;
use super::state::{Counts, Settings, State, decode};
use crate::Error;
use crate::store::Update;

impl Context {
    /// Replaces the conversation with that of a `context.jsonl`: its system prompt, messages,
    /// checkpoints and token count. Old messages stay in the store, as after [`Context::clear`].
    pub async fn import_kimi(&mut self, transcript: &Transcript) -> Result<(), Error> {
        let (state, update) = self.begin().await;
        let settings = Settings { fixed: Vec::new(), ..Settings::clone(&state.settings) };
        let mut state = State::empty(Arc::new(settings))?;
        let mut update = Update { kept_checkpoints: 0, ..update };
        for entry in transcript.kimi_entries() {
            match entry {
                KimiEntry::SystemPrompt(text) => {
                    let fixed = vec![Message::system(self.format(), &text).json().into()];
                    state.configure(Arc::new(Settings {
                        fixed,
                        ..Settings::clone(&state.settings)
                    }))?;
                }
                KimiEntry::Checkpoint(_) => update.new_checkpoints.push(state.mark()),
                KimiEntry::Usage(tokens) => {
                    state.counts.meter.measure(&state.history, tokens);
                }
                KimiEntry::Message(message) => update.messages.extend(state.push(message)?),
            }
        }
        update.archive = self.archive(&state).filter(|_| !self.is_empty());
        self.commit(update, state).await
    }

    /// The view as a `context.jsonl` that Kimi CLI can resume. Until the first fold, the
    /// checkpoints are in it too. The context must be in the Chat format.
    pub async fn export_kimi(&self) -> Result<String, Error> {
        if self.format() != Format::Chat {
            return Err(Error::Config(format!(
                "Kimi CLI reads the chat format, not {}",
                self.format()
            )));
        }
        let history = &self.state.history;
        let system: Vec<String> = history.fixed().iter().map(Message::text).collect();
        let mut entries = Vec::from_iter(
            (!system.is_empty()).then(|| KimiEntry::SystemPrompt(system.join("\n\n"))),
        );
        if self.fold().is_some() {
            entries.push(KimiEntry::Checkpoint(0));
            entries.extend(history.view().into_iter().skip(system.len()).map(KimiEntry::Message));
        } else {
            let mut marks = self
                .store
                .checkpoints(&self.name, 0, self.checkpoints)
                .await?
                .into_iter()
                .enumerate()
                .peekable();
            for count in 0..=self.len() {
                entries.extend(history.message(count).cloned().map(KimiEntry::Message));
                while let Some((id, mark)) = marks.next_if(|(_, mark)| mark.tip.len == count) {
                    entries.extend(
                        decode::<Counts>(&mark.state)?.meter.reported().map(KimiEntry::Usage),
                    );
                    entries.push(KimiEntry::Checkpoint(id));
                }
            }
        }
        // Kimi CLI takes this line for the size of all that is above it.
        entries.push(KimiEntry::Usage(self.token_count_with_pending()));
        Ok(entries.iter().map(KimiEntry::to_line).collect())
    }
}
