//! Shell scripts, reduced to the commands that they may run, in order.

use std::ops::Range;

use overply_dockerfile::has_wildcard;
use shuck_ast::{
    self as ast, AssignmentValue, BinaryOp, Command, CompoundCommand, DeclOperand, Redirect, RedirectKind,
    RedirectTarget, SimpleCommand, Stmt, StmtSeq, WordPart,
};
use shuck_parser::parser::Parser;

/// The most that Linux passes to `sh -c`.
pub(crate) const MAX_SCRIPT_BYTES: usize = 128 << 10;
const MAX_BRACKETS: usize = 1000;
const MAX_NESTING: usize = 64;

/// A word as written, with its quotes and variables.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub text: String,
    /// Has a wildcard or a list in braces outside quotes.
    pub is_glob: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Simple {
    /// `NAME=VALUE` words before the program.
    pub assignments: Vec<String>,
    pub words: Vec<Word>,
    pub range: Range<usize>,
}

/// Every branch of a condition is listed.
#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Command(Simple),
    Assignment { name: String, value: String },
    Output { target: Word, appends: bool, range: Range<usize> },
    Subshell(Vec<Statement>),
    Function { name: String, body: Vec<Statement> },
    For { name: String, values: Vec<Word>, body: Vec<Statement> },
}

/// The statements of `text`, or the range at which it stops making sense.
pub(crate) fn parse(text: &str) -> Result<Vec<Statement>, Range<usize>> {
    Ok(statements(&syntax_tree(text)?.stmts, text))
}

/// The commands of `text`, if it is nothing but simple commands joined by `&&`.
pub(crate) fn and_chain(text: &str) -> Option<Vec<Simple>> {
    let tree = syntax_tree(text).ok().filter(|tree| tree.stmts.len() == 1)?;
    let (mut pending, mut chain) = (Vec::from_iter(&tree.stmts), Vec::new());
    while let Some(statement) = pending.pop() {
        if statement.negated || statement.terminator.is_some() || !statement.redirects.is_empty() {
            return None;
        }
        match &statement.command {
            Command::Binary(both) if both.op == BinaryOp::And => pending.extend([&*both.right, &*both.left]),
            Command::Simple(command) if command.assignments.is_empty() => chain.push(simple(command, text)?),
            _ => return None,
        }
    }
    // A comment would swallow, or be swallowed by, what a rewrite moves.
    text.get(chain.last()?.range.end..)?.trim().is_empty().then_some(chain)
}

/// Bash's syntax covers that of the other shells, as far as Dockerfiles use them. tree-sitter-bash cannot read
/// `for arg do`, and brush-parser limits no depth at all.
fn syntax_tree(text: &str) -> Result<StmtSeq, Range<usize>> {
    if !is_within_limits(text) {
        return Err(0..text.len());
    }
    let parsed = Parser::with_fuel(text, MAX_SCRIPT_BYTES).parse();
    if parsed.is_ok() {
        return Ok(parsed.file.body);
    }
    let fault = parsed.diagnostics.first().map(|fault| range(fault.span));
    Err(fault
        .filter(|fault| text.get(fault.clone()).is_some_and(|part| !part.is_empty()))
        .unwrap_or(0..text.len()))
}

/// The parser limits the depth of blocks and of `$(`. Its stack grows without limit with `$((`, `time` and `coproc`,
/// and its time with the square of the brackets and the cube of the depth of `${`. These counts bound all of them.
fn is_within_limits(text: &str) -> bool {
    let words = text.split(|character: char| !character.is_alphanumeric());
    let prefixes = words.filter(|word| matches!(*word, "time" | "coproc"));
    let may_stay_open = |rest: &&str| rest.matches(['}', '{', '(', '"', '\'', '`', '\\']).next() != Some("}");
    text.len() <= MAX_SCRIPT_BYTES
        && text.matches(['(', '{', '[']).count() <= MAX_BRACKETS
        && prefixes.count() + text.split("${").skip(1).filter(may_stay_open).count() <= MAX_NESTING
}

/// The parser limits the nesting.
fn statements(list: &[Stmt], text: &str) -> Vec<Statement> {
    let mut found = Vec::new();
    list.iter().for_each(|statement| add(statement, text, &mut found));
    found
}

fn add(statement: &Stmt, text: &str, found: &mut Vec<Statement>) {
    match &statement.command {
        Command::Simple(command) => match simple(command, text) {
            Some(command) => found.push(Statement::Command(command)),
            None => found.extend(command.assignments.iter().map(|each| assignment(each, text))),
        },
        Command::Decl(declaration) => {
            for operand in &declaration.operands {
                if let DeclOperand::Assignment(each) = operand {
                    found.push(assignment(each, text));
                }
            }
        }
        Command::Binary(both) => {
            add(&both.left, text, found);
            add(&both.right, text, found);
        }
        Command::Compound(compound) => add_compound(compound, text, found),
        Command::Function(function) => {
            let name = function.header.entries.first().map_or("", |entry| source(entry.word.span, text));
            let body = statements(std::slice::from_ref(&*function.body), text);
            found.push(Statement::Function { name: name.to_owned(), body });
        }
        Command::Builtin(_) | Command::AnonymousFunction(_) => {}
    }
    found.extend(statement.redirects.iter().filter_map(|redirect| output(redirect, text)));
}

fn add_compound(compound: &CompoundCommand, text: &str, found: &mut Vec<Statement>) {
    let lists: Vec<&StmtSeq> = match compound {
        CompoundCommand::If(test) => {
            let further = test.elif_branches.iter().flat_map(|(condition, branch)| [condition, branch]);
            [&test.condition, &test.then_branch].into_iter().chain(further).chain(&test.else_branch).collect()
        }
        CompoundCommand::While(repeat) => vec![&repeat.condition, &repeat.body],
        CompoundCommand::Until(repeat) => vec![&repeat.condition, &repeat.body],
        CompoundCommand::ArithmeticFor(repeat) => vec![&repeat.body],
        CompoundCommand::Case(choice) => choice.cases.iter().map(|case| &case.body).collect(),
        CompoundCommand::BraceGroup(group) => vec![group],
        CompoundCommand::Subshell(group) => {
            return found.push(Statement::Subshell(statements(&group.stmts, text)));
        }
        CompoundCommand::Time(timed) => {
            return timed.command.iter().for_each(|inner| add(inner, text, found));
        }
        CompoundCommand::For(repeat) => {
            return found.push(Statement::For {
                name: repeat.targets.first().map_or("", |target| source(target.span, text)).to_owned(),
                values: repeat.words.iter().flatten().map(|value| word(value, text)).collect(),
                body: statements(&repeat.body.stmts, text),
            });
        }
        _ => Vec::new(),
    };
    lists.into_iter().flat_map(|list| &list.stmts).for_each(|statement| add(statement, text, found));
}

/// `None` for assignments without a program.
fn simple(command: &SimpleCommand, text: &str) -> Option<Simple> {
    let name = Some(&command.name).filter(|name| !source(name.span, text).is_empty())?;
    let start = command.assignments.first().map_or(name.span, |first| first.span).start.offset();
    Some(Simple {
        assignments: command.assignments.iter().map(|each| source(each.span, text).to_owned()).collect(),
        words: [name].into_iter().chain(&command.args).map(|each| word(each, text)).collect(),
        range: start..command.args.last().unwrap_or(name).span.end.offset(),
    })
}

fn assignment(assignment: &ast::Assignment, text: &str) -> Statement {
    let name = source(assignment.target.name_span, text).to_owned();
    let value = match &assignment.value {
        AssignmentValue::Scalar(value) if assignment.append => {
            format!("${{{name}}}{}", source(value.span, text))
        }
        AssignmentValue::Scalar(value) => source(value.span, text).to_owned(),
        // Arrays are not followed, and `$@` is never known.
        AssignmentValue::Compound(_) => "$@".to_owned(),
    };
    Statement::Assignment { name, value }
}

fn output(redirect: &Redirect, text: &str) -> Option<Statement> {
    use RedirectKind::{Append, Clobber, Output, OutputBoth};
    let (Append | Clobber | Output | OutputBoth, RedirectTarget::Word(target)) =
        (redirect.kind, &redirect.target)
    else {
        return None;
    };
    redirect.fd.is_none_or(|fd| fd == 1).then(|| Statement::Output {
        target: word(target, text),
        appends: redirect.kind == Append,
        range: range(redirect.span),
    })
}

fn word(word: &ast::Word, text: &str) -> Word {
    let is_bare_wildcard =
        |(part, span)| matches!(part, &WordPart::Literal(_)) && has_wildcard(source(span, text));
    Word {
        text: source(word.span, text).to_owned(),
        is_glob: word.has_active_brace_expansion() || word.parts_with_spans().any(is_bare_wildcard),
    }
}

fn range(span: ast::Span) -> Range<usize> {
    span.start.offset()..span.end.offset()
}

fn source(span: ast::Span, text: &str) -> &str {
    text.get(range(span)).unwrap_or_default()
}
