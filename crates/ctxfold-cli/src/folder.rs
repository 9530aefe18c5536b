//! Searching all the transcripts in a folder. One file is in memory at a time, and only those
//! with a match on the page that is wanted are read twice.

use std::fmt;
use std::path::{Path, PathBuf};

use ctxfold::internal::{Query, Search, hits_page};
use ctxfold::{Format, Message, Recall, Transcript};
use walkdir::WalkDir;

use crate::failure::Failure;
use crate::input::parse_file;
use crate::terminal::tell;

const EXTENSIONS: [&str; 2] = ["jsonl", "json"];
/// More skipped files than this are only counted.
const MAX_NOTES: usize = 5;

pub(crate) struct Folder(pub(crate) PathBuf);

/// Where a message is.
pub(crate) struct Place {
    pub(crate) file: PathBuf,
    pub(crate) number: usize,
}

/// One page of the matches.
pub(crate) struct Matches {
    pub(crate) hits: Vec<(Place, Message)>,
    pub(crate) total: usize,
    pub(crate) pages: usize,
    page: usize,
    query: Query,
}

impl Folder {
    /// Ranks the messages of all files together, and gives page `page`, counted from 1.
    pub(crate) fn search(&self, query: &str, page: usize, size: usize) -> Result<Matches, Failure> {
        let blank = || Failure::Failed("give a query to search for".into());
        let query = Query::new(query).ok_or_else(blank)?;
        let mut search = Search::new(&query);
        // Each file that was read, with the number of messages before it.
        let (mut files, mut read, mut skipped) = (Vec::new(), 0, 0);
        for file in self.files() {
            match file.and_then(|file| Ok((parse_file(&file)?, file))) {
                Ok((transcript, file)) => {
                    files.push((file, read));
                    for message in messages(&transcript) {
                        search.read(read, message);
                        read += 1;
                    }
                }
                Err(failure) => {
                    skipped += 1;
                    if skipped <= MAX_NOTES {
                        tell(format_args!("warning: skipped {failure}"));
                    }
                }
            }
        }
        if skipped > MAX_NOTES {
            tell(format_args!("warning: skipped {} more", skipped - MAX_NOTES));
        }
        if files.is_empty() {
            return Err(Failure::at(&self.0, "no .jsonl or .json file in it is a transcript"));
        }
        let ranked = search.ranked();
        let place = |at: &usize| {
            let (file, before) = &files[files.partition_point(|(_, before)| before <= at) - 1];
            Place { file: file.clone(), number: at - before + 1 }
        };
        let places = ranked.chunks(size).nth(page - 1).unwrap_or_default().iter().map(place);
        let (total, pages) = (ranked.len(), ranked.len().div_ceil(size));
        Ok(Matches { hits: fetch(places.collect())?, total, pages, page, query })
    }

    /// Recall over a file that a search names. A model chose `name`, so no other file is opened.
    pub(crate) fn file(&self, name: &str) -> Result<Recall, Failure> {
        let file = self.files().flatten().find(|file| file.to_string_lossy() == name);
        let unknown = || Failure::Failed(format!("{name:?} is not among the folder's files"));
        Ok(Recall::of_history(parse_file(&file.ok_or_else(unknown)?)?.full_history()))
    }

    /// Links are not followed, and pipes and devices are not opened.
    pub(crate) fn files(&self) -> impl Iterator<Item = Result<PathBuf, Failure>> {
        let is_wanted = |path: &Path| {
            let extension = path.extension().unwrap_or_default();
            EXTENSIONS.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted))
        };
        WalkDir::new(&self.0).sort_by_file_name().into_iter().filter_map(move |entry| match entry {
            Ok(entry) if entry.file_type().is_file() && is_wanted(entry.path()) => {
                Some(Ok(entry.into_path()))
            }
            Ok(_) => None,
            Err(why) => Some(Err(Failure::Failed(why.to_string()))),
        })
    }
}

impl Matches {
    pub(crate) fn to_text(&self, tokens: usize) -> String {
        hits_page(&self.query, &self.hits, self.total, (self.page, self.pages), tokens)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = self.file.to_string_lossy().replace(char::is_control, "\u{fffd}");
        write!(f, "{} of {file}", self.number)
    }
}

fn messages(transcript: &Transcript) -> impl Iterator<Item = &Message> {
    let history = transcript.full_history();
    (1..=history.len()).filter_map(|number| history.message(number))
}

/// The messages at `places`, copied so that they do not keep their files in memory.
fn fetch(places: Vec<Place>) -> Result<Vec<(Place, Message)>, Failure> {
    let mut places: Vec<(usize, Place)> = places.into_iter().enumerate().collect();
    places.sort_by(|(_, a), (_, b)| a.file.cmp(&b.file));
    let mut copies: Vec<(Format, String)> = Vec::new();
    for group in places.chunk_by(|(_, a), (_, b)| a.file == b.file) {
        let transcript = parse_file(&group[0].1.file)?;
        for (_, Place { file, number }) in group {
            let message = transcript.full_history().message(*number);
            let message =
                message.ok_or_else(|| Failure::at(file, "it changed during the search"))?;
            copies.push((message.format(), message.json().into()));
        }
    }
    let mut hits: Vec<_> = places.into_iter().zip(copies).collect();
    hits.sort_by_key(|((rank, _), _)| *rank);
    let hit = |((_, place), (format, json)): ((usize, Place), _)| {
        let message = Message::from_string(format, json);
        let message = message.map_err(|why| Failure::at(&place.file, why))?;
        Ok((place, message))
    };
    hits.into_iter().map(hit).collect()
}
