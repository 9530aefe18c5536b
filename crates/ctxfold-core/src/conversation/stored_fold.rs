//! A fold as stores keep it. Every release must read what an earlier one wrote: a field may be
//! added with a default, and none may be renamed or removed.

use serde::{Deserialize, Serialize};

use crate::conversation::{Fold, Outline, Summary};
use crate::error::Error;
use crate::wire::{Format, Message};

/// Messages are strings, so that they come back byte for byte.
#[derive(Serialize, Deserialize)]
struct Stored {
    handle: Option<String>,
    folded: usize,
    cut: usize,
    made_at: usize,
    note: Option<String>,
    carried: Vec<String>,
    clipped: Vec<(usize, String)>,
    summary: Option<(usize, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outline: Option<Outline>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    clipped_for: Option<usize>,
}

#[doc(hidden)]
impl Fold {
    /// The text for a store to keep.
    pub fn to_stored(&self) -> String {
        let json = |message: &Message| message.json().to_owned();
        let stored = Stored {
            handle: self.handle.clone(),
            folded: self.folded,
            cut: self.cut,
            made_at: self.made_at,
            note: self.note.as_ref().map(json),
            carried: self.carried.iter().map(json).collect(),
            clipped: self
                .clipped
                .iter()
                .map(|(position, message)| (*position, json(message)))
                .collect(),
            summary: self.summary.clone().map(|summary| (summary.through, summary.text)),
            clipped_for: self.clipped_for,
            outline: self.outline.as_deref().cloned(),
        };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    /// Reads what [`Fold::to_stored`] wrote.
    pub fn from_stored(format: Format, text: &str) -> Result<Self, Error> {
        let stored: Stored =
            serde_json::from_str(text).map_err(|why| Error::Message(why.to_string()))?;
        if stored.folded > stored.cut || stored.cut > stored.made_at {
            return Err(Error::Message("the fold ends past its conversation".into()));
        }
        let message = |json| Message::from_string(format, json);
        let clipped =
            stored.clipped.into_iter().map(|(position, json)| Ok((position, message(json)?)));
        Ok(Self {
            handle: stored.handle,
            folded: stored.folded,
            cut: stored.cut,
            made_at: stored.made_at,
            note: stored.note.map(message).transpose()?,
            carried: stored.carried.into_iter().map(message).collect::<Result<_, _>>()?,
            clipped: clipped.collect::<Result<_, Error>>()?,
            summary: stored.summary.map(|(through, text)| Summary::new(text, through)),
            clipped_for: stored.clipped_for,
            outline: stored.outline.map(Into::into),
        })
    }

    /// The length of the history when it was made.
    pub fn made_at(&self) -> usize {
        self.made_at
    }
}
