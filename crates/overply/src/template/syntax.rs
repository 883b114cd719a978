//! Reading the part of Go's template language that scripts use.

use std::iter::Peekable;
use std::vec::IntoIter;

use serde_json::Value;

/// Of blocks and parentheses, which are read and rendered by recursion.
const MAX_DEPTH: usize = 50;

pub type Parsed<T> = Result<T, String>;

#[derive(Clone)]
pub enum Node {
    Text(String),
    Print(Pipeline),
    Block { kind: BlockKind, head: Pipeline, body: Vec<Node>, otherwise: Vec<Node> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    If,
    With,
    Range,
}

#[derive(Clone)]
pub struct Pipeline {
    /// The variables that it declares.
    pub variables: Vec<String>,
    /// Each is a term with its arguments. The value of one is the last argument of the next.
    pub commands: Vec<Vec<Term>>,
}

#[derive(Clone)]
pub enum Term {
    Literal(Value),
    Function(String),
    /// The fields of `.`, of a variable, or of a pipeline in parentheses.
    Dot(Vec<String>),
    Variable(String, Vec<String>),
    Group(Pipeline, Vec<String>),
}

#[derive(Clone, PartialEq)]
enum Token {
    Text(String),
    Quoted(String),
    Word(String),
    /// With the fields that follow it.
    Close(String),
    Open,
    Pipe,
    Declare,
    EndOfAction,
}

type Tokens = Peekable<IntoIter<Token>>;

pub fn parse(text: &str) -> Parsed<Vec<Node>> {
    match nodes(&mut tokens(text)?.into_iter().peekable(), 0)? {
        (nodes, None) => Ok(nodes),
        (_, Some(word)) => Err(format!("{{{{{word}}}}} has no block")),
    }
}

fn tokens(mut rest: &str) -> Parsed<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some((text, action)) = rest.split_once("{{") {
        let trimmed = action.strip_prefix("- ");
        tokens.push(Token::Text(if trimmed.is_some() { text.trim_end() } else { text }.into()));
        rest = trimmed.unwrap_or(action);
        while tokens.last() != Some(&Token::EndOfAction) {
            let token;
            (token, rest) = next_token(rest.trim_start_matches(|c: char| c.is_whitespace() || c == ','))?;
            tokens.push(token);
        }
    }
    tokens.push(Token::Text(rest.into()));
    Ok(tokens)
}

fn next_token(text: &str) -> Parsed<(Token, &str)> {
    fn word(text: &str) -> (&str, &str) {
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"$._-".contains(c)).unwrap_or(text.len()))
    }
    if let Some(rest) = text.strip_prefix("-}}") {
        return Ok((Token::EndOfAction, rest.trim_start()));
    }
    for (mark, token) in
        [("}}", Token::EndOfAction), ("(", Token::Open), ("|", Token::Pipe), (":=", Token::Declare)]
    {
        if let Some(rest) = text.strip_prefix(mark) {
            return Ok((token, rest));
        }
    }
    if let Some((fields, rest)) = text.strip_prefix(')').map(word) {
        return Ok((Token::Close(fields.into()), rest));
    }
    if let Some((raw, rest)) = text.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
        return Ok((Token::Quoted(raw.into()), rest));
    }
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter();
        let quoted = strings.next().and_then(Result::ok).ok_or(format!("{text} is not a whole string"))?;
        return Ok((Token::Quoted(quoted), &text[strings.byte_offset()..]));
    }
    match word(text) {
        ("", "") => Err("an action lacks its }}".into()),
        ("", rest) => Err(format!("an action cannot go on with {rest:?}")),
        (word, rest) => Ok((Token::Word(word.into()), rest)),
    }
}

/// Reads up to and with an `end` or an `else`, and gives that word.
fn nodes(tokens: &mut Tokens, depth: usize) -> Parsed<(Vec<Node>, Option<String>)> {
    let mut found = Vec::new();
    while let Some(token) = tokens.peek().cloned() {
        match token {
            Token::Text(text) => found.extend(tokens.next().map(|_| Node::Text(text))),
            Token::Word(word) if word == "end" || word == "else" => {
                return Ok((found, tokens.next().and(Some(word))));
            }
            Token::Word(word) if ["if", "with", "range"].contains(&word.as_str()) => {
                found.push(block(tokens, depth + 1)?)
            }
            _ => found.push(Node::Print(action(tokens, depth)?)),
        }
    }
    Ok((found, None))
}

fn block(tokens: &mut Tokens, depth: usize) -> Parsed<Node> {
    let kind = match tokens.next() {
        Some(Token::Word(word)) if word == "if" => BlockKind::If,
        Some(Token::Word(word)) if word == "with" => BlockKind::With,
        Some(Token::Word(word)) if word == "range" => BlockKind::Range,
        _ => return Err("{{else}} is followed by something other than if".into()),
    };
    let head = action(tokens, depth)?;
    let (body, mut last) = nodes(tokens, depth)?;
    let mut otherwise = Vec::new();
    if last.as_deref() == Some("else") {
        if tokens.next_if_eq(&Token::EndOfAction).is_none() {
            return Ok(Node::Block { kind, head, body, otherwise: vec![block(tokens, depth + 1)?] });
        }
        (otherwise, last) = nodes(tokens, depth)?;
    }
    if last.as_deref() != Some("end") || tokens.next() != Some(Token::EndOfAction) {
        return Err("a block lacks its {{end}}".into());
    }
    Ok(Node::Block { kind, head, body, otherwise })
}

fn action(tokens: &mut Tokens, depth: usize) -> Parsed<Pipeline> {
    match pipeline(tokens, depth)? {
        (pipeline, Token::EndOfAction) => Ok(pipeline),
        _ => Err("a ) has no (".into()),
    }
}

/// Also gives the token that ends it.
fn pipeline(tokens: &mut Tokens, depth: usize) -> Parsed<(Pipeline, Token)> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} deep"));
    }
    let (mut found, mut terms) = (Pipeline { variables: Vec::new(), commands: Vec::new() }, Vec::new());
    loop {
        match tokens.next().unwrap_or(Token::EndOfAction) {
            Token::Quoted(text) | Token::Text(text) => terms.push(Term::Literal(text.into())),
            Token::Word(word) => terms.push(term(&word)),
            Token::Open => match pipeline(tokens, depth + 1)? {
                (inner, Token::Close(rest)) => terms.push(Term::Group(inner, fields(&rest))),
                _ => return Err("a ( has no )".into()),
            },
            Token::Declare => {
                for term in terms.drain(..) {
                    let Term::Variable(name, _) = term else { return Err(":= must follow variables".into()) };
                    found.variables.push(name);
                }
            }
            _ if terms.is_empty() => return Err("an action is empty".into()),
            end => {
                found.commands.push(std::mem::take(&mut terms));
                if end != Token::Pipe {
                    return Ok((found, end));
                }
            }
        }
    }
}

fn term(word: &str) -> Term {
    let (first, rest) = word.split_once('.').unwrap_or((word, ""));
    match serde_json::from_str(word) {
        Ok(value) => Term::Literal(value),
        _ if word == "nil" => Term::Literal(Value::Null),
        _ if first.is_empty() => Term::Dot(fields(rest)),
        _ if first.starts_with('$') => Term::Variable(first.into(), fields(rest)),
        _ => Term::Function(word.into()),
    }
}

fn fields(text: &str) -> Vec<String> {
    text.split('.').filter(|name| !name.is_empty()).map(String::from).collect()
}
