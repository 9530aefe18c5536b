//! A conversation in a file, read whatever its format and written back in the same one.

mod anthropic_request;
mod builder;
mod decode;
mod file;
mod formats;
mod gemini_cli;
mod handed;
mod log;
mod recorded;
mod refused;
mod requests;
mod resume;
mod sessions;
mod unknown;
mod values;
mod write;

mod ai_sdk;
mod atif;
mod bedrock;
mod claude_code;
mod cline;
mod cline_xml;
mod codex;
mod copilot;
mod kimi;
mod kimi_code;
mod opencode;
mod pi;
mod sharegpt;

use std::sync::Arc;

pub use decode::decode_text;
pub use handed::{Changes, Handed, Host};
pub use kimi::KimiEntry;
pub use recorded::RecordedPrompt;
pub use requests::{Calibration, LoggedRequest, LoggedSession};
pub use resume::{NewSession, Resumable, SessionStart};
pub use sessions::{Export, Found, Machine, export_of, sessions_in};

use self::file::File;
use self::log::Log;
use self::recorded::Measured;
use crate::conversation::History;
use crate::error::Error;
use crate::json::{Node, Object, quote, splice};
use crate::wire::envelope::Envelope;
use crate::wire::{Format, Message};

/// The fields under which files keep their messages.
const MESSAGE_KEYS: [&str; 5] = ["messages", "input", "contents", "traj", "history"];
const EXPECTED: &str = "expected a request body, a list of messages, or one message on each line";

/// A transcript file: a request body, a list of messages, JSON Lines, an object with its messages
/// under `messages`, `traj` or `history`, Kimi CLI's `context.jsonl`, or an agent's log.
#[derive(Debug)]
pub struct Transcript {
    source: Arc<String>,
    container: Container,
    history: History,
    records: Vec<Record>,
    measured: Option<Measured>,
    warnings: Vec<String>,
}

#[derive(Debug)]
enum Container {
    Object(Envelope),
    Array,
    Lines,
    Log(Box<Log>),
}

/// An entry among the messages that no model is sent.
#[derive(Debug)]
struct Record {
    /// How many messages come before it, system messages included.
    after: usize,
    role: String,
    json: String,
}

impl Transcript {
    /// The largest file that is read: 1 GiB.
    #[doc(hidden)]
    pub const MAX_BYTES: u64 = 1 << 30;

    /// Reads a file's bytes, in UTF-8 or UTF-16, detecting its format.
    pub fn parse(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let bytes = bytes.into();
        if bytes.len() as u64 > Self::MAX_BYTES {
            return Err(Error::Unreadable {
                line: 1,
                cause: "the file is larger than 1 GiB".into(),
            });
        }
        let source = Arc::new(decode_text(bytes)?);
        let (values, torn) = values::read(&source)?;
        let mut warnings: Vec<String> =
            torn.iter().map(|line| format!("line {line} is cut short and was left out")).collect();
        let file = File::new(&source, &values);
        refused::check(&file)?;
        if let Some(format) = formats::FORMATS.iter().find(|format| format.owns(&file)) {
            let (log, history, measured) = log::read(*format, &file, &mut warnings)?;
            warnings.extend(unknown::calls_in_text(history.since(0)));
            let container = Container::Log(Box::new(log));
            return Ok(Self {
                source,
                container,
                history,
                records: Vec::new(),
                measured,
                warnings,
            });
        }
        let body = values.first().filter(|_| values.len() == 1).and_then(|only| only.object());
        let body = body.filter(|body| {
            body.get("role").is_none() && body.get("type").is_none() || holds_messages(body)
        });

        let (entries, list) = match (&values[..], &body) {
            ([], _) => {
                return Err(Error::Unreadable { line: 1, cause: "the file is empty".into() });
            }
            ([only], Some(body)) => {
                let list = messages_of(body).map_err(|cause| unreadable(&source, *only, cause))?;
                (list.items(), Some(list))
            }
            _ => (file.records, None),
        };
        let format = Format::detect(body.as_ref(), &entries);
        let mut history = History::new(format);
        let container = match body.as_ref().zip(list) {
            Some((body, list)) => {
                history.system_tokens = Envelope::system_tokens(body, format);
                history.set_tools(Envelope::tools(body, format));
                Container::Object(Envelope::read(&source, body, list, format))
            }
            None if values[0].is_array() && values.len() == 1 => Container::Array,
            None => Container::Lines,
        };
        if let Some(line) = torn.filter(|_| !matches!(container, Container::Lines)) {
            let cause = "more text follows the end of the conversation".into();
            return Err(Error::Unreadable { line, cause });
        }
        if body
            .as_ref()
            .and_then(|body| body.get("previous_response_id"))
            .is_some_and(Node::is_string)
        {
            warnings.push(
                "the messages before \"previous_response_id\" are with the provider, and are \
                 neither counted nor compacted"
                    .into(),
            );
        }
        let mut transcript = Self {
            source: Arc::clone(&source),
            container,
            history,
            records: Vec::new(),
            measured: None,
            warnings,
        };

        if let Some(text) = list.and_then(Node::string) {
            transcript.history.push(Message::user(format, &text))?;
        }
        for entry in entries {
            transcript.add(entry).map_err(|cause| unreadable(&source, entry, cause))?;
        }
        transcript.history.system_tokens += kimi::system_tokens(&transcript.records);
        transcript.warnings.extend(unknown::calls_in_text(transcript.history.since(0)));
        transcript.measured = transcript.last_measured();
        Ok(transcript)
    }

    /// The conversation. Of a log, it is the context that is live at the end.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// All of the conversation. Of a log, it also has what the agent compacted, cleared or
    /// rewound, so its messages can have other numbers than in [`Transcript::history`].
    pub fn full_history(&self) -> &History {
        self.log().map_or(&self.history, |log| &log.full)
    }

    /// Whether it is a log, which [`Transcript::write`] cannot stand in for.
    #[doc(hidden)]
    pub fn is_log(&self) -> bool {
        self.log().is_some()
    }

    /// The name that a person knows a log's format by. `None` for any other file.
    #[doc(hidden)]
    pub fn log_title(&self) -> Option<&'static str> {
        Some(self.log()?.format.title())
    }

    /// The model's window, if the file records it, as Codex's logs do.
    #[doc(hidden)]
    pub fn recorded_window(&self) -> Option<usize> {
        self.log()?.settings.window
    }

    /// The conversation, to pin text in or apply a fold to before [`Transcript::write`].
    pub fn history_mut(&mut self) -> &mut History {
        &mut self.history
    }

    /// What kind of file it is: `chat`, `anthropic`, `responses`, `kimi`, or the name of a log's format.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self.log() {
            Some(log) => log.format.name(),
            None if self.is_kimi() => "kimi",
            None => self.history.format().wire().name(),
        }
    }

    /// The output cap, if the file is a request that has one.
    pub fn output_cap(&self) -> Option<usize> {
        self.envelope()?.output_cap().asked
    }

    /// The text of a system prompt that it keeps apart from the messages.
    #[doc(hidden)]
    pub fn system_prompt(&self) -> String {
        let body = self.envelope().and_then(|_| Object::parse(self.source.trim()).ok());
        let in_body = body.and_then(|body| {
            let own = self.history.format().wire().system_prompt(&body);
            own.or(body.get("system")).or(body.get("instructions"))
        });
        let in_log =
            self.log().and_then(|log| log.settings.instructions.as_deref()).map(Node::trusted);
        let in_record = self.records.iter().find_map(|record| {
            Object::parse(&record.json)
                .ok()
                .filter(|_| record.role == "_system_prompt")?
                .get("content")
        });
        let text = |block: Node| Some(block.object()?.string("text")?.into_owned());
        let whole = |prompt: Node| {
            prompt.string().map_or_else(
                || Vec::from_iter(prompt.items().into_iter().filter_map(text)).join("\n\n"),
                Into::into,
            )
        };
        in_body.or(in_log).or(in_record).map(whole).unwrap_or_default()
    }

    /// What was wrong with the file without making it unreadable.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn envelope(&self) -> Option<&Envelope> {
        match &self.container {
            Container::Object(envelope) => Some(envelope),
            _ => None,
        }
    }

    fn log(&self) -> Option<&Log> {
        match &self.container {
            Container::Log(log) => Some(log),
            _ => None,
        }
    }

    fn is_kimi(&self) -> bool {
        self.records.iter().any(kimi::owns)
    }

    fn add(&mut self, entry: Node) -> Result<(), String> {
        let count = self.history.fixed().len() + self.history.len();
        let written =
            entry.object().and_then(|fields| fields.get("role")).filter(|role| role.is_string());
        let role = written.map(|role| role.text().trim().to_lowercase()).unwrap_or_default();
        // Providers know roles only in lower case.
        let respelt = written.filter(|written| written.text() != role);
        let respelt = respelt
            .map(|written| splice(entry.raw(), vec![(written.span_in(entry.raw()), quote(&role))]));

        if role.starts_with('_') || role == "exit" {
            self.records.push(Record {
                after: count,
                role,
                json: respelt.unwrap_or_else(|| entry.raw().into()),
            });
            return Ok(());
        }
        let format = self.history.format();
        let message = match respelt {
            Some(json) => Message::parse(format, &json).map_err(|why| why.to_string()),
            None => Message::within(format, &self.source, entry.span_in(&self.source)),
        };
        let message = message.map_err(|cause| match entry.object() {
            Some(fields) if written.is_none() && holds_messages(&fields) => {
                "this is a whole conversation, and the file has several: give one at a time".into()
            }
            Some(_) if written.is_none() && count == 0 => format!("{cause}; {EXPECTED}"),
            _ => cause,
        });
        let message = message.and_then(|read| unknown::check_message(&read).map(|()| read));
        let place = |cause| {
            if matches!(self.container, Container::Lines) {
                cause
            } else {
                format!("entry {}: {cause}", count + self.records.len() + 1)
            }
        };
        self.history.push(message.map_err(place)?).map_err(|why| why.to_string())
    }
}

fn holds_messages(object: &Object) -> bool {
    MESSAGE_KEYS.iter().any(|key| object.get(key).is_some_and(Node::is_array))
}

fn messages_of<'a>(body: &Object<'a>) -> Result<Node<'a>, String> {
    let fields = || MESSAGE_KEYS.into_iter().filter_map(|key| Some((key, body.get(key)?)));
    let is_filled = |list: Node| list.is_array() && !list.raw()[1..].trim_start().starts_with(']');
    let filled = fields().find(|(_, list)| is_filled(*list));
    match filled.or_else(|| fields().find(|(_, list)| list.is_array())).or_else(|| fields().next())
    {
        Some((key, list)) if list.is_array() || key == "input" && list.is_string() => Ok(list),
        Some((key, _)) => Err(format!("\"{key}\" must be a list of messages")),
        None => {
            Err("found no messages: expected \"messages\", \"input\", \"contents\", \"traj\" or \"history\""
                .into())
        }
    }
}

fn unreadable(text: &str, at: Node, cause: String) -> Error {
    Error::Unreadable { line: line_at(text, at.span_in(text).start), cause }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count()
}
