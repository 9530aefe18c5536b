//! The findings, for people.

use console::{Style, measure_text_width, style};
use ctxfold::internal::RecordedPrompt;
use ctxfold::internal::grouped;

use super::bar::{self, Stretch};
use super::page::{Page, fit, fit_ends};
use super::{Findings, count};
use crate::terminal::role_name;

const MAX_FILES: usize = 5;
const MAX_NAME: usize = 32;
/// A row's own bar is left out if it would be shorter.
const MIN_BAR: usize = 8;
/// Below this width, the largest messages' roles are left out.
const ROOMY: usize = 60;

pub(crate) fn draw(findings: &Findings) -> String {
    let mut page = Page::new();
    let transcript = findings.transcript;
    let (live, all) = (count(transcript.history()), count(transcript.full_history()));
    let title = format!(
        "Format: {}. Messages: {}{}. Tool calls: {}. Tokens: about {}.",
        transcript.kind(),
        grouped(live),
        if all > live { format!(" live, of {}", grouped(all)) } else { String::new() },
        grouped(findings.tool_calls),
        grouped(findings.tokens)
    );
    page.say(&title, &Style::new().bold());
    page.line("");

    let stretches = bar::stretches(findings);
    if findings.tokens > 0 {
        bar::draw(findings, &stretches, page.width).iter().for_each(|line| page.line(line));
    }
    verdict(&mut page, findings);
    if let Some(recorded) = transcript.recorded_prompt() {
        page.say(&comparison(findings, recorded), &Style::new());
    }
    if findings.tokens > 0 {
        kinds(&mut page, findings, &stretches);
    }
    largest(&mut page, findings);
    rereads(&mut page, findings);
    page.finish()
}

fn verdict(page: &mut Page, findings: &Findings) {
    let Findings { budget, tokens, .. } = findings;
    let Some((trigger, rule)) = budget.trigger().zip(findings.rule()) else {
        return page.say("Give --window to see how far the trigger is.", &Style::new().dim());
    };
    let share = |window| format!("{}% of a window of {}. ", tokens * 100 / window, grouped(window));
    let text = format!(
        "{}The trigger, {} by the {rule}, {}.",
        budget.window().map(share).unwrap_or_default(),
        grouped(trigger),
        distance(*tokens, trigger)
    );
    page.say(&text, &if *tokens >= trigger { Style::new().red() } else { Style::new() });
}

fn distance(tokens: usize, trigger: usize) -> String {
    match trigger.saturating_sub(tokens) {
        0 => "has been reached".into(),
        left => format!("is {} tokens away", grouped(left)),
    }
}

fn comparison(findings: &Findings, recorded: RecordedPrompt) -> String {
    let RecordedPrompt { tokens, estimate, .. } = recorded;
    let mut text = format!(
        "The provider counted {} for the last prompt, and our estimate of it is {}.",
        grouped(tokens),
        grouped(estimate)
    );
    if estimate < tokens {
        text += match (findings.kinds.system, findings.kinds.tools) {
            (0, 0) => " The file has no system prompt or tool definitions.",
            (_, 0) => " The file has no tool definitions.",
            _ => "",
        };
    }
    if let Some(trigger) = findings.budget.trigger() {
        let now = tokens.saturating_add(findings.tokens.saturating_sub(estimate));
        text += &format!(" By the provider's count, the trigger {}.", distance(now, trigger));
    }
    text
}

fn kinds(page: &mut Page, findings: &Findings, stretches: &[Stretch]) {
    let figure = grouped(findings.tokens).len();
    let figures = |tokens: usize| {
        let percent = (tokens * 100 + findings.tokens / 2) / findings.tokens;
        let percent = if percent == 0 { "<1".into() } else { percent.to_string() };
        format!("{:>figure$} {percent:>3}%", grouped(tokens))
    };
    let times = |stretch: &Stretch| stretch.results.map(|n| format!(" ×{n}")).unwrap_or_default();
    let needed = |stretch: &Stretch| 2 + measure_text_width(&(times(stretch) + &stretch.name));
    let room = page.width.saturating_sub(figures(0).len() + 4);
    let name = stretches.iter().map(needed).fold("tool output".len(), usize::max);
    let name = name.min(MAX_NAME).min(room);
    let length = Some(room.saturating_sub(name + 2)).filter(|room| *room >= MIN_BAR).unwrap_or(0);
    let most = stretches.iter().map(|stretch| stretch.tokens).max().unwrap_or(1);

    page.heading("By kind");
    let first_tool = stretches.iter().position(|stretch| stretch.results.is_some());
    for (at, stretch) in stretches.iter().enumerate() {
        if Some(at) == first_tool {
            let total = figures(findings.kinds.tool_output);
            page.line(&format!("  {}  {total}", fit("tool output", name)));
        }
        let indent = if stretch.results.is_some() { "  " } else { "" };
        let times = times(stretch);
        let room = name.saturating_sub(indent.len() + measure_text_width(&times));
        let label = format!("{}{times}", fit_ends(&stretch.name, room / 3, room).trim_end());
        page.line(&format!(
            "{indent}{} {}  {}  {}",
            stretch.cells('■', 1),
            fit(&label, name.saturating_sub(indent.len())),
            figures(stretch.tokens),
            stretch.paint(&"━".repeat(stretch.tokens * length / most)),
        ));
    }
}

fn largest(page: &mut Page, findings: &Findings) {
    let messages = &findings.details.largest;
    let Some(first) = messages.first() else { return };
    let history = findings.transcript.history();
    let (place, figure) = (history.len().to_string().len() + 1, grouped(first.tokens).len());
    let roles = messages.iter().map(|message| role_name(message.role).len() + 2);
    let role = roles.max().filter(|_| page.width >= ROOMY).unwrap_or(0);
    let room = page.width.saturating_sub(place + figure + role + 6);

    page.heading("Largest messages");
    for message in messages {
        let about = match message.about.rsplit_once(' ') {
            Some((start, path)) if path.contains(['/', '\\']) && start.len() < room * 2 / 3 => {
                fit_ends(&message.about, measure_text_width(start) + 1, room)
            }
            _ => fit(&message.about, room),
        };
        page.line(&format!(
            "  {}  {:>figure$}  {}{about}",
            style(format!("{:>place$}", format!("#{}", message.number))).dim(),
            grouped(message.tokens),
            style(format!("{:role$.role$}", role_name(message.role))).dim(),
        ));
    }
    if findings.transcript.is_log() {
        let hint = "Read one: ctxfold recall FILE --live --message N";
        page.say(hint, &Style::new().dim());
    }
}

fn rereads(page: &mut Page, findings: &Findings) {
    let files = &findings.details.rereads;
    let (shown, others) = files.split_at(files.len().min(MAX_FILES));
    let Some(most) = shown.iter().map(|file| file.count).max() else { return };
    let (times, figure) = (most.to_string().len() + 1, grouped(shown[0].tokens).len());

    page.heading("Files read more than once");
    for file in shown {
        page.line(&format!(
            "  {}  {:>figure$}  {}",
            style(format!("{:>times$}", format!("×{}", file.count))).dim(),
            grouped(file.tokens),
            fit_ends(&file.name, 0, page.width.saturating_sub(times + figure + 6)),
        ));
    }
    if !others.is_empty() {
        let tokens = grouped(others.iter().map(|file| file.tokens).sum());
        page.say(&format!("And {} more, with {tokens} tokens.", others.len()), &Style::new().dim());
    }
}
