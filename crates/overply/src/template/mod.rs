//! The values of `--format`: Go templates over JSON.

mod functions;
mod syntax;

use overply_text::Printable;
use serde_json::Value;

use self::functions::{call, entries, field, is_true, text};
use self::syntax::{BlockKind, Node, Parsed, Pipeline, Term};
use crate::failure::Failure;
use crate::output::{self, Table};

#[derive(Clone)]
pub struct Template {
    nodes: Vec<Node>,
    /// Whether rows get headings, and are aligned at their tabs.
    is_table: bool,
}

impl Template {
    /// `json` stands for `{{json .}}`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let nodes = syntax::parse(if text == "json" { "{{json .}}" } else { text })?;
        Ok(Self { nodes, is_table: false })
    }

    /// For a listing, where it may start with `table`, and `\t` and `\n` need no quotes of the shell's.
    pub fn parse_listing(text: &str) -> Result<Self, String> {
        let table = text.strip_prefix("table");
        let mut template = Self::parse(table.map_or(text, str::trim_start))?;
        unescape(&mut template.nodes);
        Ok(Self { is_table: table.is_some(), ..template })
    }

    /// Whether it is only `table`, which asks for the usual one.
    pub fn is_default_table(&self) -> bool {
        self.is_table && matches!(&self.nodes[..], [Node::Text(text)] if text.is_empty())
    }

    /// The text is safe on a terminal.
    pub fn render(&self, value: &Value) -> Result<String, Failure> {
        let mut scope = Scope { variables: vec![("$".into(), value.clone())], output: String::new() };
        scope
            .render(&self.nodes, value)
            .map_err(|reason| Failure::new(format!("cannot apply --format: {reason}")))?;
        let escape = |line: &str| {
            line.split('\t').map(|cell| Printable(cell).to_string()).collect::<Vec<_>>().join("\t")
        };
        Ok(scope.output.split('\n').map(escape).collect::<Vec<_>>().join("\n"))
    }

    /// A line for each row. In a table, a field's heading is its name in capitals, unless `headings` has another.
    pub fn print_rows(&self, rows: &[Value], headings: &[(&str, &str)]) -> Result<(), Failure> {
        let lines = rows.iter().map(|row| self.render(row)).collect::<Result<Vec<_>, _>>()?;
        if !self.is_table {
            return lines.iter().try_for_each(output::line);
        }
        let title = |node: &Node| match (node, printed_field(node)) {
            (Node::Text(text), _) => text.clone(),
            (_, Some(name)) => headings
                .iter()
                .find(|(field, _)| *field == name)
                .map_or(name.to_uppercase(), |(_, heading)| heading.to_string()),
            (_, None) => String::new(),
        };
        let mut table =
            Table::new(&self.nodes.iter().map(title).collect::<String>().split('\t').collect::<Vec<_>>());
        lines.iter().for_each(|line| table.row(line.split('\t').map(String::from)));
        output::line(table)
    }
}

/// The first field that an action names.
fn printed_field(node: &Node) -> Option<&str> {
    let Node::Print(pipeline) = node else { return None };
    pipeline.commands.iter().flatten().find_map(|term| match term {
        Term::Dot(path) => path.first().map(String::as_str),
        _ => None,
    })
}

fn unescape(nodes: &mut [Node]) {
    for node in nodes {
        match node {
            Node::Text(text) => *text = text.replace("\\t", "\t").replace("\\n", "\n"),
            Node::Block { body, otherwise, .. } => {
                [body, otherwise].into_iter().for_each(|nodes| unescape(nodes))
            }
            Node::Print(_) => {}
        }
    }
}

struct Scope {
    /// The innermost last.
    variables: Vec<(String, Value)>,
    output: String,
}

impl Scope {
    fn render(&mut self, nodes: &[Node], dot: &Value) -> Parsed<()> {
        for node in nodes {
            match node {
                Node::Text(text) => self.output += text,
                Node::Print(pipeline) => {
                    let value = self.pipeline(pipeline, dot)?;
                    match pipeline.variables.last() {
                        Some(name) => self.variables.push((name.clone(), value)),
                        None => self.output += &text(&value),
                    }
                }
                Node::Block { kind, head, body, otherwise } => {
                    let value = self.pipeline(head, dot)?;
                    let rounds =
                        if *kind == BlockKind::Range { entries(&value) } else { vec![(Value::Null, &value)] };
                    if !is_true(&value) {
                        self.render(otherwise, dot)?;
                        continue;
                    }
                    for (key, item) in rounds {
                        let outer = self.variables.len();
                        self.variables.extend(head.variables.iter().rev().cloned().zip([item.clone(), key]));
                        self.render(body, if *kind == BlockKind::If { dot } else { item })?;
                        self.variables.truncate(outer);
                    }
                }
            }
        }
        Ok(())
    }

    fn pipeline(&self, pipeline: &Pipeline, dot: &Value) -> Parsed<Value> {
        let mut piped = None;
        for (first, rest) in pipeline.commands.iter().filter_map(|terms| terms.split_first()) {
            let mut arguments = Vec::new();
            for term in rest {
                let value = self.term(term, dot)?;
                // What follows may make sense only if this does not decide, as in `and .A .A.B`.
                let decides = matches!(first, Term::Function(name) if name == if is_true(&value) { "or" } else { "and" });
                arguments.push(value);
                if decides {
                    break;
                }
            }
            arguments.extend(piped);
            piped = Some(match (first, &arguments[..]) {
                (Term::Function(name), _) => call(name, &arguments)?,
                (_, []) => self.term(first, dot)?,
                // The one method of Docker's listings. Their `Labels` is text.
                (Term::Dot(path), [Value::String(name)]) if path == &["Label"] => {
                    let labels = text(&field(dot, "Labels")?);
                    let mut values = labels
                        .split(',')
                        .filter_map(|label| label.strip_prefix(name.as_str())?.strip_prefix('='));
                    values.next().unwrap_or_default().into()
                }
                _ => return Err("only a function takes arguments".into()),
            });
        }
        Ok(piped.unwrap_or_default())
    }

    fn term(&self, term: &Term, dot: &Value) -> Parsed<Value> {
        let (start, path) = match term {
            Term::Literal(value) => return Ok(value.clone()),
            Term::Function(name) => return call(name, &[]),
            Term::Dot(path) => (dot.clone(), path),
            Term::Group(pipeline, path) => (self.pipeline(pipeline, dot)?, path),
            Term::Variable(name, path) => {
                let found = self.variables.iter().rfind(|(known, _)| known == name);
                (found.ok_or(format!("there is no variable {name}"))?.1.clone(), path)
            }
        };
        path.iter().try_fold(start, |value, name| field(&value, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(template: &str) -> Option<String> {
        let value = serde_json::json!({
            "Id": "0123456789", "State": {"Pid": 7, "Health": null}, "Env": ["A=1", "B=\u{1b}"], "Labels": "a=1,b=2",
            "Ports": {"80/tcp": [{"HostPort": "8080"}], "53/udp": null},
        });
        Template::parse(template).ok()?.render(&value).ok()
    }

    #[test]
    fn renders_what_scripts_use() {
        for (template, expected) in [
            ("{{.State.Pid}} {{ .ID | printf \"%.4s\" }}", "7 0123"),
            (r#"{{(index (index .Ports "80/tcp") 0).HostPort}}"#, "8080"),
            (
                "{{range $p, $c := .Ports}}{{$p}}{{if $c}}>{{(index $c 0).HostPort}}{{end}} {{end}}",
                "53/udp 80/tcp>8080 ",
            ),
            ("{{if .State.Health}}a{{else if eq .State.Pid 6 7}}b{{else}}c{{end}}", "b"),
            ("{{with .State.Health}}{{.Status}}{{else}}none{{end}}", "none"),
            ("{{and .State.Health .State.Health.Status}}", "<no value>"),
            ("{{.Env}} {{json .Env}}", r#"[A=1 B=\u{1b}] ["A=1","B=\u001b"]"#),
            ("a {{- range .Env -}} \n{{index (split . `=`) 0 | println}}{{end}}", "aA\nB\n"),
            (r#"{{.Label "b"}}{{$n := len .Env}}{{$n}}{{$.State.Pid}}"#, "227"),
        ] {
            assert_eq!(render(template).as_deref(), Some(expected), "{template}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        let deep = format!("{{{{{}", "(".repeat(100_000));
        for template in
            ["{{.Nope}}", "{{.Id", "{{}}", "{{if .Id}}", "{{end}}", "{{nope 1}}", "{{(.Id}}", "{{$x}}", &deep]
        {
            assert_eq!(render(template), None, "{template:.20}");
        }
    }
}
