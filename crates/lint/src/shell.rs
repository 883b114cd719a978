//! Shell scripts, reduced to the commands that they may run, in order.

use std::ops::Range;

use overply_dockerfile::has_wildcard;
use tree_sitter::{Node, Parser};

pub(crate) const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 32;

/// A word as written, with its quotes and variables.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub text: String,
    /// Has a wildcard outside quotes.
    pub is_glob: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Simple {
    /// `NAME=VALUE` words before the program.
    pub assignments: Vec<String>,
    pub words: Vec<Word>,
    pub range: Range<usize>,
}

/// Every branch of a condition is listed, and a function's body stands where it is defined.
#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Command(Simple),
    Assignment { name: String, value: String },
    Output { target: Word, appends: bool, range: Range<usize> },
    Subshell(Vec<Statement>),
    For { name: String, values: Vec<Word>, body: Vec<Statement> },
}

/// The statements of `text`, or the range at which it stops making sense.
pub(crate) fn parse(text: &str) -> Result<Vec<Statement>, Range<usize>> {
    let tree = syntax_tree(text).ok_or(0..text.len())?;
    let mut node = tree.root_node();
    if !node.has_error() {
        return statements(node, text, 0);
    }
    while let Some(child) = node.children(&mut node.walk()).find(Node::has_error).filter(|_| !node.is_error())
    {
        node = child;
    }
    Err(if node.byte_range().is_empty() { 0..text.len() } else { node.byte_range() })
}

/// The commands of `text`, if it is nothing but simple commands joined by `&&`.
pub(crate) fn and_chain(text: &str) -> Option<Vec<Simple>> {
    let tree = syntax_tree(text).filter(|tree| !tree.root_node().has_error())?;
    let mut node = tree.root_node().child(0).filter(|_| tree.root_node().child_count() == 1)?;
    let mut nodes = Vec::new();
    while node.kind() == "list" && node.child_count() == 3 && node.child(1)?.kind() == "&&" {
        nodes.push(node.child(2)?);
        node = node.child(0)?;
    }
    nodes.push(node);
    let whole = |node: Node<'_>| {
        let command = (node.kind() == "command").then(|| simple(node, text))?;
        (node.child_count() as usize == command.words.len()).then_some(command)
    };
    nodes.into_iter().rev().map(whole).collect()
}

fn syntax_tree(text: &str) -> Option<tree_sitter::Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(Some(text).filter(|text| text.len() <= MAX_SCRIPT_BYTES)?, None)
}

fn statements(parent: Node<'_>, text: &str, depth: usize) -> Result<Vec<Statement>, Range<usize>> {
    if depth > MAX_NESTING {
        return Err(parent.byte_range());
    }
    let mut found = Vec::new();
    // A long chain of `&&` is a deep tree, so only real nesting recurses.
    let mut pending: Vec<Node<'_>> = children(parent).rev().collect();
    while let Some(node) = pending.pop() {
        let field = |name| node.child_by_field_name(name).map_or("", |child| source(child, text)).to_owned();
        match node.kind() {
            "command" => found.push(Statement::Command(simple(node, text))),
            "variable_assignment" => {
                found.push(Statement::Assignment { name: field("name"), value: field("value") })
            }
            "file_redirect" => found.extend(output(node, text)),
            "subshell" | "function_definition" => {
                found.push(Statement::Subshell(statements(node, text, depth + 1)?))
            }
            "for_statement" => found.push(Statement::For {
                name: field("variable"),
                values: node
                    .children_by_field_name("value", &mut node.walk())
                    .map(|node| word(node, text))
                    .collect(),
                body: statements(node, text, depth + 1)?,
            }),
            "command_substitution" | "process_substitution" | "heredoc_body" => {}
            _ => pending.extend(children(node).rev()),
        }
    }
    Ok(found)
}

fn simple(node: Node<'_>, text: &str) -> Simple {
    let assignments = children(node).filter(|child| child.kind() == "variable_assignment");
    let mut cursor = node.walk();
    let name = node.child_by_field_name("name");
    let words = name.into_iter().chain(node.children_by_field_name("argument", &mut cursor));
    Simple {
        assignments: assignments.map(|child| source(child, text).to_owned()).collect(),
        words: words.map(|child| word(child, text)).collect(),
        range: node.byte_range(),
    }
}

fn output(node: Node<'_>, text: &str) -> Option<Statement> {
    let mut cursor = node.walk();
    let operator =
        node.children(&mut cursor).find(|child| matches!(child.kind(), ">" | ">>" | "&>" | "&>>" | ">|"))?;
    let target = word(node.child_by_field_name("destination")?, text);
    Some(Statement::Output { target, appends: operator.kind().ends_with(">>"), range: node.byte_range() })
}

fn word(node: Node<'_>, text: &str) -> Word {
    let is_bare_wildcard = |part: Node<'_>| part.kind() == "word" && has_wildcard(source(part, text));
    Word { text: source(node, text).to_owned(), is_glob: children(node).chain([node]).any(is_bare_wildcard) }
}

fn children<'tree>(node: Node<'tree>) -> impl DoubleEndedIterator<Item = Node<'tree>> {
    node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter()
}

fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}
