//! What each kind of byte costs, in thousandths of a token.
//!
//! "Measured" figures were read off o200k directly. "Fitted" ones come from one least-squares fit
//! of the relative error against o200k, aimed 3% high, and give the number of cases behind them.
//! The fit had about 1,200 samples of a few kilobytes each: code in seven languages, manuals,
//! licences, JSON, logs, paths, encoded data and software messages in twenty languages. Fitted
//! weights make up for each other, so check a change to one against every kind of text.

pub(super) type Cost = u32;

pub(super) const TOKEN: Cost = 1000;
/// A word after one of `. _ ( ' \`, which nearly always joins it. Fitted on 50,000.
pub(super) const WORD_AFTER_JOINER: Cost = 95;
/// A word after one of `- / < [`. Fitted on 29,000.
pub(super) const WORD_AFTER_SEPARATOR: Cost = 481;
/// A word after any other lone mark. Fitted on 6,100.
pub(super) const WORD_AFTER_OTHER_MARK: Cost = 724;
/// A word after a tab. Fitted on 1,100.
pub(super) const WORD_AFTER_TAB: Cost = 458;
/// Each letter past the eighth of a word after a space. The first eight fitted to 0. Fitted on
/// 40,000.
pub(super) const LETTER_IN_LONG_WORD: Cost = 64;
/// The same with no space before it, where the vocabulary has fewer long words. Fitted on 22,000.
pub(super) const LETTER_IN_LONG_NAME: Cost = 367;
/// A consonant after two others. Fitted on 71,000.
pub(super) const THIRD_CONSONANT: Cost = 68;
/// `j`, `k`, `q` or `z` from a word's third letter on: a sign that it is not English. Fitted on
/// 22,000.
pub(super) const RARE_LETTER: Cost = 1056;
/// `a`, `i`, `o` or `u` from the fifth letter on: a weaker sign of the same. Fitted on 110,000.
pub(super) const LATE_VOWEL: Cost = 124;
/// Each capital in a row past the second. Fitted on 66,000.
pub(super) const LATER_CAPITAL: Cost = 285;
/// A small letter after several capitals, common in base64. Fitted on 9,100.
pub(super) const SMALL_AFTER_CAPITALS: Cost = 736;
/// A capital after a word of one or two letters, common in base64. Fitted on 8,700.
pub(super) const CAPITAL_AFTER_FRAGMENT: Cost = 2172;
/// A digit after two to four letters with no space before them, common in hex. Fitted on 12,000.
pub(super) const DIGIT_AFTER_FRAGMENT: Cost = 1618;
/// A small letter in a run too long to be a word. Fitted on 12,000.
pub(super) const ENDLESS_LETTER: Cost = 553;
/// A capital in such a run. Fitted on 12,000.
pub(super) const ENDLESS_CAPITAL: Cost = 610;
/// A repeat in such a run. Measured: runs of `a`, `x` and `A` have 8 to a token.
pub(super) const REPEATED_LETTER: Cost = 125;
/// The second or third mark of a run. Fitted on 62,000.
pub(super) const EARLY_MARK: Cost = 108;
/// The fourth mark of a run. Fitted on 5,500.
pub(super) const FOURTH_MARK: Cost = 340;
/// Each mark past the fourth. Fitted on 9,000.
pub(super) const LATER_MARK: Cost = 717;
/// A backslash after another mark, as in code escaped for JSON. Fitted on 5,700.
pub(super) const BACKSLASH_IN_RUN: Cost = 408;
/// A repeat of a mark that draws rules. Measured: 64 to a token, and from 32 down to 2 for the
/// other marks, as `repeated_mark` lists them.
pub(super) const REPEATED_RULE: Cost = 16;
/// Each space past the second. Measured: 128 to a token.
pub(super) const LATER_SPACE: Cost = 8;
/// Each later tab or line feed of a run. Measured: 16 to a token.
pub(super) const LATER_TAB_OR_BREAK: Cost = 63;
/// Each later carriage return. Measured: 4 CRLF pairs to a token.
pub(super) const LATER_CARRIAGE_RETURN: Cost = 187;
/// A letter outside ASCII that follows neither a space nor a letter of its kind. Fitted on 6,300.
pub(super) const SCRIPT_START: Cost = 401;
/// An accented letter of western Europe. Fitted on 7,500.
pub(super) const LATIN_1: Cost = 667;
/// An accented letter of Polish, Czech or Turkish. Fitted on 5,300.
pub(super) const LATIN_EXTENDED: Cost = 1083;
/// A small letter of the Russian alphabet. Fitted on 68,000.
pub(super) const RUSSIAN: Cost = 119;
/// A Cyrillic capital, or a letter that Russian lacks. Fitted on 3,900.
pub(super) const OTHER_CYRILLIC: Cost = 1021;
/// A letter of Greek, Hebrew, Arabic, Devanagari or a neighbour in Unicode. Fitted on 77,000.
pub(super) const OTHER_ALPHABET: Cost = 236;
/// A letter of Thai, on which this was fitted, or of a neighbour in Unicode. Fitted on 22,000.
pub(super) const SOUTH_ASIAN: Cost = 402;
/// A Korean syllable. Fitted on 34,000.
pub(super) const HANGUL: Cost = 422;
/// Chinese or Japanese punctuation, which often joins the word after it. Measured: together with
/// `HAN`.
pub(super) const WIDE_MARK: Cost = 735;
/// A Japanese syllable. Fitted on 34,000.
pub(super) const KANA: Cost = 624;
/// A Chinese character. Measured: running technical prose has 0.65 to 0.75 tokens a character,
/// marks included, and narrative has 0.80. This is between them.
pub(super) const HAN: Cost = 735;
/// A character with a traditional radical. It also pays for its neighbours, which look simplified
/// but merge less often. Fitted on 2,200.
pub(super) const TRADITIONAL_HAN: Cost = 2783;
/// The first box-drawing character of a run. Measured: one alone is 1 or 2 tokens.
pub(super) const DRAWING: Cost = 1500;
/// Each later one. Measured: runs of `─`, `═` and `█` have 16, 8 and 4 to a token.
pub(super) const LATER_DRAWING: Cost = 125;
/// An arrow, tick or mathematical sign. Measured: ten common ones average 1.2 tokens.
pub(super) const SYMBOL: Cost = 1200;
/// The same after a space. Measured: 1.3 tokens with the space.
pub(super) const SYMBOL_AFTER_SPACE: Cost = 300;
/// An emoji. Measured: 1.7 tokens for common ones, 2.2 over U+1F300 to U+1F64F.
pub(super) const EMOJI: Cost = 2000;
/// The same after a space. Measured: 1.9 and 2.4 tokens with the space.
pub(super) const EMOJI_AFTER_SPACE: Cost = 1100;
/// Each byte of any other character: the most that a byte-level tokenizer can charge.
pub(super) const RARE_BYTE: Cost = TOKEN;
