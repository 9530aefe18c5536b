//! Lines that fit the terminal. Text is made harmless and cut to size before it is coloured.

use console::{Alignment, Style, Term, measure_text_width, pad_str};

use crate::terminal::printable;

const WIDTHS: std::ops::RangeInclusive<usize> = 24..=100;

pub(super) struct Page {
    pub(super) width: usize,
    text: String,
}

impl Page {
    pub(super) fn new() -> Self {
        let measured = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let width = std::env::var("COLUMNS").ok().and_then(|set| set.parse().ok()).or(measured);
        let width = width.filter(|width| *width > 0).unwrap_or(usize::MAX);
        Self { width: width.clamp(*WIDTHS.start(), *WIDTHS.end()), text: String::new() }
    }

    /// A line that the caller has fitted.
    pub(super) fn line(&mut self, line: &str) {
        self.text.extend([line.trim_end(), "\n"]);
    }

    /// Our own words, wrapped between sentences where they are short enough.
    pub(super) fn say(&mut self, text: &str, style: &Style) {
        let mut lines = vec![String::new()];
        for sentence in text.split_inclusive(". ").map(str::trim_end) {
            let is_unbroken = sentence.len() <= self.width;
            for piece in sentence.split(|c| c == ' ' && !is_unbroken) {
                match lines.last_mut() {
                    Some(line) if line.is_empty() => line.push_str(piece),
                    Some(line) if line.len() + piece.len() < self.width => {
                        line.extend([" ", piece])
                    }
                    _ => lines.push(piece.into()),
                }
            }
        }
        lines.iter().for_each(|line| self.line(&style.apply_to(line).to_string()));
    }

    pub(super) fn heading(&mut self, title: &str) {
        self.line("");
        self.say(title, &Style::new().bold());
    }

    pub(super) fn finish(self) -> String {
        self.text
    }
}

/// A transcript's text on one line of exactly `width`. What is too long loses its end.
pub(super) fn fit(text: &str, width: usize) -> String {
    let text = harmless(text);
    let cut = (measure_text_width(&text) > width).then_some("…");
    pad_str(&text, width, Alignment::Left, cut).into()
}

/// [`fit`], for a text whose end says more than its middle, as a path's does.
pub(super) fn fit_ends(text: &str, start: usize, width: usize) -> String {
    let text = harmless(text);
    if measure_text_width(&text) <= width || width <= start + 1 {
        return fit(&text, width);
    }
    let starts = text.char_indices().rev().take(width).map(|(at, _)| at);
    let kept = starts.take_while(|at| measure_text_width(&text[*at..]) < width - start).last();
    let head = console::truncate_str(&text, start, "");
    fit(&format!("{head}…{}", &text[kept.unwrap_or(text.len())..]), width)
}

fn harmless(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}
