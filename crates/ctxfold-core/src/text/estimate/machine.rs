//! What each byte costs, given a little of what came before it.
//!
//! o200k first cuts text into words, groups of up to three digits, runs of punctuation and runs
//! of whitespace, and no token spans two pieces. The states follow those cuts. Within a piece,
//! its length and shape stand in for the vocabulary.

use super::weights::*;

/// The end of the text read so far. Counts stop growing once they no longer affect a cost.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum State {
    Start,
    LineBreaks,
    Spaces(u8),
    Tabs(u8),
    Digits(u8),
    Capitals {
        len: u8,
        spaced: bool,
    },
    Word {
        len: u8,
        consonants: u8,
        spaced: bool,
    },
    /// A run of letters too long to be a word, and its last letter.
    Endless(u8),
    /// A run of punctuation, in which a space before the first mark counts towards `len`.
    Marks {
        last: u8,
        len: u8,
    },
    /// The first byte of a character whose second byte tells its script.
    Lead {
        byte: u8,
        after: Before,
    },
    /// Inside or just after a character outside ASCII.
    Wide(Before),
}

/// What precedes a character outside ASCII.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Before {
    Space,
    Latin,
    Script,
    Drawing,
    Other,
}

/// Longer than nearly every word in the vocabulary.
const LONGEST_WORD: u8 = 16;

impl State {
    /// The state after `byte`, and its cost.
    pub(super) fn read(self, byte: u8) -> (Self, Cost) {
        match (self, byte) {
            (Self::Lead { byte: lead, after }, _) => wide_character(lead, byte, after),
            (Self::Endless(last), _) if last == byte => (self, REPEATED_LETTER),
            (Self::Endless(b'a'..) | Self::Word { len: LONGEST_WORD, .. }, b'a'..=b'z') => {
                (Self::Endless(byte), ENDLESS_LETTER)
            }
            (Self::Endless(..=b'Z') | Self::Capitals { len: LONGEST_WORD, .. }, b'A'..=b'Z') => {
                (Self::Endless(byte), ENDLESS_CAPITAL)
            }
            (_, b'a'..=b'z') => self.small_letter(byte),
            (_, b'A'..=b'Z') => self.capital(),
            (_, b'0'..=b'9') => self.digit(),
            (_, b' ' | b'\t' | b'\n' | b'\r') => self.whitespace(byte),
            (_, 0x80..=0xBF) => (self, 0),
            (_, 0xC0..) => (Self::Lead { byte, after: self.before() }, 0),
            _ if byte.is_ascii_control() => (Self::Start, TOKEN),
            _ => self.mark(byte),
        }
    }

    fn before(self) -> Before {
        match self {
            Self::Spaces(_) => Before::Space,
            Self::Word { .. } | Self::Capitals { .. } => Before::Latin,
            Self::Wide(before) => before,
            _ => Before::Other,
        }
    }

    fn word_start(self) -> Cost {
        match self {
            Self::Spaces(_) => 0,
            Self::Tabs(_) => WORD_AFTER_TAB,
            Self::Marks { last: b'.' | b'_' | b'(' | b'\'' | b'\\', len: 1 } => WORD_AFTER_JOINER,
            Self::Marks { last: b'-' | b'/' | b'<' | b'[', len: 1 } => WORD_AFTER_SEPARATOR,
            Self::Marks { len: 1, .. } => WORD_AFTER_OTHER_MARK,
            _ => TOKEN,
        }
    }

    fn small_letter(self, byte: u8) -> (Self, Cost) {
        let vowel = matches!(byte, b'a' | b'e' | b'i' | b'o' | b'u' | b'y');
        let (len, consonants, spaced, shape) = match self {
            Self::Word { len, consonants, spaced } => (len, consonants, spaced, 0),
            Self::Capitals { len: 1, spaced } => (1, 1, spaced, 0),
            Self::Capitals { .. } => (2, 1, false, SMALL_AFTER_CAPITALS),
            Self::Wide(Before::Latin) => (3, 0, false, 0),
            _ => {
                let spaced = matches!(self, Self::Spaces(_));
                let word = Self::Word { len: 1, consonants: u8::from(!vowel), spaced };
                return (word, self.word_start());
            }
        };
        let len = len + 1;
        let consonants = if vowel { 0 } else { consonants + 1 };
        let length = match (len, spaced) {
            (..=8, _) => 0,
            (_, true) => LETTER_IN_LONG_WORD,
            (_, false) => LETTER_IN_LONG_NAME,
        };
        let cluster = if consonants >= 3 { THIRD_CONSONANT } else { 0 };
        let rarity = match byte {
            _ if len < 3 => 0,
            b'j' | b'k' | b'q' | b'z' => RARE_LETTER,
            b'a' | b'i' | b'o' | b'u' if len > 4 => LATE_VOWEL,
            _ => 0,
        };
        let word = Self::Word { len, consonants: consonants.min(2), spaced };
        (word, shape + length + cluster + rarity)
    }

    fn capital(self) -> (Self, Cost) {
        let (len, spaced, cost) = match self {
            Self::Capitals { len: 1, spaced } => (2, spaced, 0),
            Self::Capitals { len, .. } => (len + 1, false, LATER_CAPITAL),
            Self::Word { len: ..=2, .. } => (1, false, CAPITAL_AFTER_FRAGMENT),
            _ => (1, matches!(self, Self::Spaces(_)), self.word_start()),
        };
        (Self::Capitals { len, spaced }, cost)
    }

    fn digit(self) -> (Self, Cost) {
        match self {
            Self::Digits(len @ ..3) => (Self::Digits(len + 1), 0),
            Self::Word { len: 2..=4, spaced: false, .. } => (Self::Digits(1), DIGIT_AFTER_FRAGMENT),
            _ => (Self::Digits(1), TOKEN),
        }
    }

    /// A lone space pays for the word or mark that it may join. A longer run is cut before its
    /// last space, so the second space pays for the rest.
    fn whitespace(self, byte: u8) -> (Self, Cost) {
        match (self, byte) {
            (Self::Spaces(1), b' ') => (Self::Spaces(2), TOKEN),
            (Self::Spaces(_), b' ') => (self, LATER_SPACE),
            (_, b' ') => (Self::Spaces(1), TOKEN),
            (Self::Tabs(1), b'\t') => (Self::Tabs(2), TOKEN),
            (Self::Tabs(_), b'\t') => (self, LATER_TAB_OR_BREAK),
            (_, b'\t') => (Self::Tabs(1), TOKEN),
            (Self::LineBreaks, b'\r') => (self, LATER_CARRIAGE_RETURN),
            (Self::LineBreaks, _) => (self, LATER_TAB_OR_BREAK),
            (Self::Marks { .. } | Self::Spaces(_) | Self::Tabs(_), _) => (Self::LineBreaks, 0),
            _ => (Self::LineBreaks, TOKEN),
        }
    }

    fn mark(self, byte: u8) -> (Self, Cost) {
        let (len, cost) = match self {
            Self::Marks { last, len } if last == byte => (len.max(2), repeated_mark(byte)),
            Self::Marks { len, .. } if byte == b'\\' => (4.min(len + 1), BACKSLASH_IN_RUN),
            Self::Marks { len: len @ ..3, .. } => (len + 1, EARLY_MARK),
            Self::Marks { len: 3, .. } => (4, FOURTH_MARK),
            Self::Marks { .. } => (4, LATER_MARK),
            Self::Spaces(_) => (2, 0),
            _ => (1, TOKEN),
        };
        (Self::Marks { last: byte, len }, cost)
    }
}

fn repeated_mark(byte: u8) -> Cost {
    match byte {
        b'-' | b'=' | b'*' | b'.' | b'_' | b'#' | b'/' => REPEATED_RULE,
        b'~' | b'+' | b'%' => 2 * REPEATED_RULE,
        b'!' | b':' | b';' => 4 * REPEATED_RULE,
        b'<' | b'>' | b'?' | b'@' | b'^' => 8 * REPEATED_RULE,
        b'[' | b']' | b'{' | b'}' | b'&' | b'`' => 32 * REPEATED_RULE,
        _ => 16 * REPEATED_RULE,
    }
}

/// Prices a character from its first two UTF-8 bytes.
fn wide_character(lead: u8, second: u8, after: Before) -> (State, Cost) {
    let letter = |kind, cost| {
        let start = if after == kind || after == Before::Space { 0 } else { SCRIPT_START };
        (State::Wide(kind), start + cost)
    };
    let ideograph = |cost| (State::Wide(Before::Script), cost);
    let symbol = |cost| (State::Wide(Before::Other), cost);
    // Chinese and Japanese punctuation takes in a line break as ASCII punctuation does.
    let punctuation = (State::Marks { last: 0, len: 4 }, WIDE_MARK);
    match (lead, second) {
        (0xC2, _) | (0xE2, 0x80) => symbol(TOKEN),
        (0xC3, _) => letter(Before::Latin, LATIN_1),
        (0xC4..=0xC8, _) => letter(Before::Latin, LATIN_EXTENDED),
        // Vietnamese syllables are short, and most are in the vocabulary.
        (0xE1, 0xBA..=0xBB) => letter(Before::Latin, 0),
        (0xD0, 0xB0..) | (0xD1, ..=0x8F) => letter(Before::Script, RUSSIAN),
        (0xD0..=0xD3, _) => letter(Before::Script, OTHER_CYRILLIC),
        (0xCE..=0xCF | 0xD4..=0xDB, _) => letter(Before::Script, OTHER_ALPHABET),
        (0xE0, 0xA4..=0xA7) => letter(Before::Script, OTHER_ALPHABET),
        (0xE0, 0xA8..=0xB9) | (0xE1, 0x80..=0x83) => letter(Before::Script, SOUTH_ASIAN),
        (0xE2, 0x94..=0x96) if after == Before::Drawing => (State::Wide(after), LATER_DRAWING),
        (0xE2, 0x94..=0x96) => (State::Wide(Before::Drawing), DRAWING),
        (0xE2, _) if after == Before::Space => symbol(SYMBOL_AFTER_SPACE),
        (0xE2, _) | (0xEF, 0xB8 | 0xBF) => symbol(SYMBOL),
        (0xE3, 0x80) | (0xEF, 0xBC) => punctuation,
        (0xE3, 0x81..=0x83) => ideograph(KANA),
        // The blocks of the traditional radicals for silk, speech, shell, cart, metal and gate,
        // less those that they share with common simplified characters.
        (0xE7, 0xB5..=0xB9) | (0xE8, 0xA8..=0xAC | 0xB2..=0xB3 | 0xBB..=0xBC) => {
            ideograph(TRADITIONAL_HAN)
        }
        (0xE9, 0x88..=0x91 | 0x96) => ideograph(TRADITIONAL_HAN),
        (0xE4, 0xB8..) | (0xE5..=0xE9, _) => ideograph(HAN),
        (0xEA, 0xB0..) | (0xEB..=0xED, _) => letter(Before::Script, HANGUL),
        (0xF0, 0x9F) if after == Before::Space => symbol(EMOJI_AFTER_SPACE),
        (0xF0, 0x9F) => symbol(EMOJI),
        (..=0xDF, _) => symbol(2 * RARE_BYTE),
        (..=0xEF, _) => symbol(3 * RARE_BYTE),
        _ => symbol(4 * RARE_BYTE),
    }
}
