//! What a query's language decides: which of its words are only grammar, and how words are inflected.

use frostem::{Algorithm, Stemmer};

/// Each language with the code of its stop words, which some lack, and one of its letters.
const LANGUAGES: [(Algorithm, &str, char); 19] = [
    (Algorithm::German, "de", 'a'),
    (Algorithm::French, "fr", 'a'),
    (Algorithm::Spanish, "es", 'a'),
    (Algorithm::Portuguese, "pt", 'a'),
    (Algorithm::Italian, "it", 'a'),
    (Algorithm::Dutch, "nl", 'a'),
    (Algorithm::Swedish, "sv", 'a'),
    (Algorithm::Danish, "da", 'a'),
    (Algorithm::Norwegian, "no", 'a'),
    (Algorithm::Finnish, "fi", 'a'),
    (Algorithm::Turkish, "tr", 'a'),
    (Algorithm::Indonesian, "id", 'a'),
    (Algorithm::Polish, "pl", 'a'),
    (Algorithm::Czech, "cs", 'a'),
    (Algorithm::Russian, "ru", 'ж'),
    (Algorithm::Ukrainian, "uk", 'ж'),
    (Algorithm::Greek, "el", 'λ'),
    (Algorithm::Arabic, "ar", 'ب'),
    (Algorithm::Hindi, "hi", 'क'),
];
/// One word proves nothing: `bin` is German, and `todo` is Spanish.
const LEAST_STOP_WORDS: usize = 2;

/// The language of one query, as far as its stop words show it.
pub(super) enum Language {
    English,
    Other(&'static str),
    /// Keywords alone, which may be in any.
    Unknown,
}

impl Language {
    /// `words` are distinct, and in lower case.
    pub(super) fn of(words: &[String]) -> Self {
        let count = |code| words.iter().filter(|word| is_listed(code, word)).count();
        let counted = LANGUAGES.iter().rev().map(|(_, code, _)| (count(code), *code));
        match (count("en"), counted.max_by_key(|(count, _)| *count)) {
            (english, Some((count, code))) if count > english && count >= LEAST_STOP_WORDS => {
                Self::Other(code)
            }
            (english, _) if english >= LEAST_STOP_WORDS => Self::English,
            _ => Self::Unknown,
        }
    }

    pub(super) fn is_stop_word(&self, word: &str) -> bool {
        is_listed(if let Self::Other(code) = self { code } else { "en" }, word)
            || is_listed("zh", word) && !word.is_ascii()
    }

    /// The stemmers to try on `word`, English first, since code is in English whatever the talk is in.
    pub(super) fn stemmers(&self, word: &str) -> Vec<Stemmer> {
        let script = word.chars().next().map(script_of);
        let may_be = |code: &str, letter: char| match self {
            _ if letter != 'a' => true,
            Self::English => false,
            Self::Other(own) => code == *own || stop_words::lookup(code).is_none(),
            Self::Unknown => true,
        };
        let others = LANGUAGES.iter().filter(|(_, code, letter)| {
            Some(script_of(*letter)) == script && may_be(code, *letter)
        });
        let algorithms = [Algorithm::English].into_iter().chain(others.map(|(own, ..)| *own));
        algorithms.map(Stemmer::new).collect()
    }
}

fn is_listed(code: &str, word: &str) -> bool {
    stop_words::lookup(code).is_some_and(|list| list.contains(&word))
}

/// The scripts above each have a block of 256 characters, but for Latin, which has three.
fn script_of(letter: char) -> u32 {
    (u32::from(letter) >> 8).max(2)
}
