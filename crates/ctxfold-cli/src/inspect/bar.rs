//! The window as one bar, with a stretch for each kind of content.

use console::Style;

use super::Findings;

/// Of the terminal's 256 colours, those that can be told apart on a light and a dark ground.
const KINDS: [(&str, char, u8); 6] = [
    ("system", 's', 103),
    ("tools", 't', 137),
    ("user", 'u', 71),
    ("assistant", 'a', 214),
    ("reasoning", 'r', 170),
    ("media", 'm', 203),
];
const TOOLS: [(char, u8); 5] = [('1', 33), ('2', 44), ('3', 62), ('4', 117), ('5', 30)];
const OTHER_TOOLS: (char, u8) = ('+', 67);

pub(super) struct Stretch {
    pub(super) name: String,
    /// For a tool's output, how many results it has.
    pub(super) results: Option<usize>,
    pub(super) tokens: usize,
    /// Stands in for the colour where there is none.
    letter: char,
    colour: u8,
}

impl Stretch {
    pub(super) fn cells(&self, shape: char, count: usize) -> String {
        let cell = if console::colors_enabled() { shape } else { self.letter };
        self.paint(&cell.to_string().repeat(count))
    }

    pub(super) fn paint(&self, text: &str) -> String {
        Style::new().color256(self.colour).apply_to(text).to_string()
    }
}

/// Tools come last, the largest first.
pub(super) fn stretches(findings: &Findings) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    let mut add = |name: &str, results, tokens, (letter, colour)| {
        let stretch = Stretch { name: name.into(), results, tokens, letter, colour };
        stretches.extend((tokens > 0).then_some(stretch));
    };
    for (kind, tokens) in findings.kinds.kinds() {
        if let Some((_, letter, colour)) = KINDS.into_iter().find(|(name, ..)| *name == kind) {
            add(kind, None, tokens, (letter, colour));
        }
    }
    let tools = &findings.details.tools;
    let (named, others) = tools.split_at(tools.len().min(TOOLS.len()));
    for (tool, look) in named.iter().zip(TOOLS) {
        add(&tool.name, Some(tool.count), tool.tokens, look);
    }
    let name = match others {
        [only] => only.name.clone(),
        _ => format!("{} others", others.len()),
    };
    let results = others.iter().map(|tool| tool.count).sum();
    add(&name, Some(results), others.iter().map(|tool| tool.tokens).sum(), OTHER_TOOLS);
    stretches
}

/// The bar, and under it a line that points at the trigger. It spans the window, or the context
/// if that is larger.
pub(super) fn draw(findings: &Findings, stretches: &[Stretch], width: usize) -> Vec<String> {
    let span = findings.tokens.max(findings.budget.window().unwrap_or(0)).max(1);
    let column = |tokens: usize| (tokens as f64 * width as f64 / span as f64).round() as usize;
    let (mut bar, mut tokens) = (String::new(), 0);
    for stretch in stretches {
        bar += &stretch.cells('█', column(tokens + stretch.tokens) - column(tokens));
        tokens += stretch.tokens;
    }
    let dim = Style::new().dim();
    let free = if console::colors_enabled() { "░" } else { "·" };
    bar += &dim.apply_to(free.repeat(width.saturating_sub(column(tokens)))).to_string();

    let pointer = findings.budget.trigger().map(|trigger| {
        let at = column(trigger).clamp(1, width);
        let pointer = match at + " trigger".len() <= width {
            true => format!("{:>at$} trigger", "▲"),
            false => format!("{:>at$}", "trigger ▲"),
        };
        dim.apply_to(pointer).to_string()
    });
    [bar].into_iter().chain(pointer).collect()
}
