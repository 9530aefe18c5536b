//! A shell script as a row of commands, by tree-sitter's grammar for Bash.

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

/// A longer script is not parsed, so nothing is inferred from it.
const MAX_BYTES: usize = 128 << 10;
/// Recovering from errors can take very long. The parser reports after each hundred operations.
const MAX_REPORTS: usize = 1000;

/// What joins a command to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Joint {
    #[default]
    Then,
    And,
    Or,
    Pipe,
}

/// One command at the top of a script. A loop, a subshell or the like has no words of its own.
#[derive(Debug, Default)]
pub(crate) struct Command {
    pub(crate) joint: Joint,
    /// Without their quotes, unless the shell would expand them.
    pub(crate) words: Vec<String>,
    /// The file that its output goes to, and whether it is appended.
    pub(crate) target: Option<(String, bool)>,
    /// Its here-document, if the shell passes that on unchanged.
    pub(crate) document: Option<Range<usize>>,
    pub(crate) hides_errors: bool,
    /// Whether a `&` follows it.
    pub(crate) is_detached: bool,
    /// The words of the commands inside it. A redirection counts as `tee`.
    pub(crate) inner: Vec<Vec<String>>,
    /// Whether those run in this shell, which they can then move or end.
    pub(crate) shares_shell: bool,
}

/// The commands of `script`. One that is not understood is a single command with no words.
pub(crate) fn parse(script: &str) -> Vec<Command> {
    let Some(tree) = tree_of(script) else { return vec![Command::default()] };
    if tree.root_node().has_error() {
        return vec![compound(tree.root_node(), script)];
    }
    let (mut commands, mut joint): (Vec<Command>, Joint) = Default::default();
    // The grammar nests lists, pipes and redirections otherwise than the shell does, so only their
    // order is used.
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        match (node.kind(), commands.last_mut()) {
            ("program" | "list" | "pipeline" | "redirected_statement", _) => {
                pending.extend(children(node).into_iter().rev());
            }
            ("heredoc_redirect", Some(last)) => {
                last.document = document(node, script);
                pending.extend(children(node).into_iter().rev());
            }
            ("file_redirect", Some(last)) => last.redirect(node, script),
            ("&&", _) => joint = Joint::And,
            ("||", _) => joint = Joint::Or,
            ("|" | "|&", _) => joint = Joint::Pipe,
            ("&", Some(last)) => last.is_detached = true,
            (kind, _) if !node.is_named() || kind == "comment" || kind.starts_with("here") => {}
            (kind, _) => {
                let command = if kind == "command" { simple } else { compound };
                commands
                    .push(Command { joint: std::mem::take(&mut joint), ..command(node, script) });
            }
        }
    }
    commands
}

fn tree_of(script: &str) -> Option<tree_sitter::Tree> {
    if script.len() > MAX_BYTES {
        return None;
    }
    // The grammar's scanner passes characters to C's `isdigit`, which is undefined beyond one byte.
    let plain = |byte: u8| if byte.is_ascii() && byte != 0 { byte } else { b'x' };
    let bytes = Vec::from_iter(script.bytes().map(plain));
    let (mut parser, mut reports) = (Parser::new(), 0);
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(&mut |at, _| bytes.get(at..).unwrap_or(&[]), None, Some(options))
}

fn simple(node: Node, script: &str) -> Command {
    let mut command = Command { words: words(node, script), ..Command::default() };
    for child in children(node) {
        match child.kind() {
            "file_redirect" => command.redirect(child, script),
            "word" | "raw_string" => {}
            _ => command.inner.extend(commands_within(child, script)),
        }
    }
    command
}

fn compound(node: Node, script: &str) -> Command {
    let (inner, shares_shell) = (commands_within(node, script), node.kind() != "subshell");
    let mut command = Command { inner, shares_shell, ..Command::default() };
    if node.kind() == "function_definition" {
        // It may give a known program's name another meaning.
        command.inner.push(vec!["alias".into()]);
    }
    command
}

impl Command {
    fn redirect(&mut self, node: Node, script: &str) {
        let descriptor = node.child_by_field_name("descriptor").map_or("1", |n| text(n, script));
        let operator = children(node).into_iter().find(|n| !n.is_named()).map_or("", |n| n.kind());
        self.hides_errors |= descriptor == "2" || operator.contains('&');
        let writes = [">", ">>", ">|", "&>", "&>>"].contains(&operator);
        let Some(to) = node.child_by_field_name("destination").filter(|_| writes) else { return };
        match literal(to, script) {
            Some(to) if to.starts_with("/dev/") => {}
            Some(to) if descriptor == "1" => self.target = Some((to, operator.ends_with(">>"))),
            _ => self.inner.push(vec!["tee".into(), word(to, script)]),
        }
    }
}

fn commands_within(node: Node, script: &str) -> Vec<Vec<String>> {
    let (mut found, mut pending) = (Vec::new(), vec![node]);
    while let Some(node) = pending.pop() {
        if node.kind() == "command" {
            found.push(words(node, script));
        } else if node.kind() == "file_redirect" {
            let mut holder = Command::default();
            holder.redirect(node, script);
            found.extend(holder.target.map(|(to, _)| vec!["tee".into(), to]));
            found.append(&mut holder.inner);
        }
        pending.extend(children(node));
    }
    found
}

fn document(redirect: Node, script: &str) -> Option<Range<usize>> {
    let parts = children(redirect);
    let part = |kind: &str| parts.iter().find(|part| part.kind() == kind).copied();
    let (start, body) = (part("heredoc_start")?, part("heredoc_body")?);
    let is_quoted = text(start, script).contains(['\'', '"', '\\']);
    // The grammar leaves out the first line's indentation.
    let from = script.get(..body.start_byte())?.trim_end_matches([' ', '\t']).len();
    let is_unchanged = is_quoted || !script.get(from..body.end_byte())?.contains(['$', '`', '\\']);
    script.get(from..body.end_byte()).filter(|_| is_unchanged).map(|_| from..body.end_byte())
}

fn words(command: Node, script: &str) -> Vec<String> {
    let name = command.child_by_field_name("name").and_then(|name| name.named_child(0));
    let mut cursor = command.walk();
    let arguments = command.children_by_field_name("argument", &mut cursor);
    name.into_iter().chain(arguments).map(|node| word(node, script)).collect()
}

fn word(node: Node, script: &str) -> String {
    literal(node, script).unwrap_or_else(|| text(node, script).replace('"', ""))
}

/// The word that the program gets, if the shell expands nothing in it.
fn literal(node: Node, script: &str) -> Option<String> {
    let text = text(node, script);
    let inside = || text.get(1..text.len().checked_sub(1)?);
    match node.kind() {
        "word" | "number" if !text.contains(['*', '?', '[', '{', '\\']) => Some(text.into()),
        "raw_string" => inside().map(Into::into),
        "string" if !text.contains(['$', '`', '\\']) => inside().map(Into::into),
        "concatenation" => children(node).into_iter().map(|part| literal(part, script)).collect(),
        _ => None,
    }
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn text<'a>(node: Node, script: &'a str) -> &'a str {
    script.get(node.byte_range()).unwrap_or("")
}
