//! One RUN, or the start of a container, played on the model.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use overply_dockerfile::{Expander, Variables, path};
use overply_packages::Manager;
use overply_plan::Mount;
use overply_tree::ContentReader;

use super::call::{UNKNOWN, resolve};
use super::{Call, Files, Place, Script};
use crate::Cost;
use crate::shell::{self, MAX_SCRIPT_BYTES, Statement, Word};

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
/// Programs that only run the command after their options.
const WRAPPERS: [&str; 9] =
    ["sudo", "exec", "env", "time", "nice", "busybox", "tini", "dumb-init", "command"];
/// Of scripts and functions that call each other.
const MAX_SCRIPT_DEPTH: usize = 8;
/// What a statement counts for in `work`, where an entry of the model counts one.
const STATEMENT_WORK: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    Move,
    /// chown, chgrp or chmod.
    SetAttributes,
    SetTime,
    Edit,
    Delete,
    DeleteArchive,
}

/// What one command did to files of earlier layers.
#[derive(Clone, Debug)]
pub(crate) struct Touch {
    pub action: Action,
    pub program: String,
    pub place: Place,
    pub cost: Cost,
    /// The part of `cost` that ends up different, and so goes into the new layer.
    pub changed: Cost,
}

#[derive(Debug, Default)]
pub(crate) struct Trace {
    pub touches: Vec<Touch>,
    pub calls: Vec<Call>,
    pub unparsed: Vec<Place>,
    /// The archives that were extracted.
    pub unpacked: Vec<(String, Place)>,
    /// Whether something was deleted or moved whose name only a build can tell.
    pub removes_unknown_files: bool,
    /// The variables at the end.
    pub variables: BTreeMap<String, String>,
}

pub(crate) struct Session<'a> {
    pub(super) files: &'a mut Files,
    reader: &'a dyn ContentReader,
    pub(super) step: usize,
    /// Paths that mounts or volumes cover.
    pub covered: Vec<String>,
    /// As USER gave it.
    pub user: String,
    pub(super) cwd: Option<String>,
    /// What the last `find` printed.
    pub(super) found: Vec<String>,
    pub(super) trace: Trace,
    /// Entries and statements that may still be handled.
    pub(super) work_left: &'a Cell<usize>,
    depth: usize,
}

/// The script that is being played.
struct Scope<'a> {
    text: &'a str,
    origin: Script<'a>,
    functions: HashMap<&'a str, &'a [Statement]>,
}

impl<'a> Session<'a> {
    pub fn new(
        files: &'a mut Files,
        reader: &'a dyn ContentReader,
        step: usize,
        work_left: &'a Cell<usize>,
    ) -> Self {
        let (covered, found, trace) = (Vec::new(), Vec::new(), Trace::default());
        Self {
            files,
            reader,
            step,
            covered,
            user: String::new(),
            cwd: None,
            found,
            trace,
            work_left,
            depth: 0,
        }
    }

    /// Runs `argv`. `script` is where the text after a `-c` was written.
    pub fn run(
        mut self,
        argv: &[String],
        env: &[String],
        cwd: &str,
        script: Script<'_>,
        place: Place,
    ) -> Trace {
        let pairs = env.iter().filter_map(|assignment| assignment.split_once('='));
        self.trace.variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.cwd = Some(cwd.to_owned());
        self.command(argv, argv.to_vec(), place, Some(script));
        self.trace
    }

    pub(super) fn spend(&self, work: usize) {
        self.work_left.set(self.work_left.get().saturating_sub(work));
    }

    fn script(&mut self, text: &str, origin: Script<'_>) {
        if self.depth >= MAX_SCRIPT_DEPTH || text.starts_with(UNKNOWN) {
            return;
        }
        self.spend(text.len());
        match shell::parse(text) {
            Ok(statements) => {
                self.depth += 1;
                self.subshell(&statements, &mut Scope { text, origin, functions: HashMap::new() });
                self.depth -= 1;
            }
            Err(range) => self.trace.unparsed.push(origin.place(text, range)),
        }
    }

    fn subshell<'s>(&mut self, statements: &'s [Statement], scope: &mut Scope<'s>) {
        let cwd = self.cwd.clone();
        self.statements(statements, scope);
        self.cwd = cwd;
    }

    fn statements<'s>(&mut self, statements: &'s [Statement], scope: &mut Scope<'s>) {
        let (text, origin) = (scope.text, scope.origin);
        for statement in statements {
            self.spend(STATEMENT_WORK);
            if self.work_left.get() == 0 {
                return;
            }
            match statement {
                Statement::Function { name, body } => drop(scope.functions.insert(name, body)),
                Statement::Command(command) => {
                    let name = command.words.first().map_or("", |word| &word.text);
                    if let Some(body) = scope.functions.remove(name) {
                        // Out of the table meanwhile, so that a function can wrap the program of its name.
                        self.function(body, scope);
                        scope.functions.insert(name, body);
                        continue;
                    }
                    let argv: Vec<String> = command.words.iter().flat_map(|word| self.expand(word)).collect();
                    let words = command.words.iter().map(|word| &word.text);
                    let written = command.assignments.iter().chain(words).cloned().collect();
                    self.command(&argv, written, origin.place(text, command.range.clone()), None);
                }
                Statement::Assignment { name, value } => {
                    let value = self.substitute(value).join(" ");
                    self.trace.variables.insert(name.clone(), value);
                }
                Statement::Output { target, appends, range } => {
                    if let Some(path) = resolve(self.cwd.as_deref(), &self.substitute(&target.text).join(" "))
                    {
                        self.write(path, *appends, origin.place(text, range.clone()));
                    }
                }
                Statement::Subshell(body) => self.subshell(body, scope),
                Statement::For { name, values, body } => {
                    let mut values: Vec<String> = values.iter().flat_map(|word| self.expand(word)).collect();
                    values.extend(values.is_empty().then(|| UNKNOWN.to_owned()));
                    for value in values {
                        self.trace.variables.insert(name.clone(), value);
                        self.statements(body, scope);
                    }
                }
            }
        }
    }

    fn function<'s>(&mut self, body: &'s [Statement], scope: &mut Scope<'s>) {
        if self.depth < MAX_SCRIPT_DEPTH {
            self.depth += 1;
            self.statements(body, scope);
            self.depth -= 1;
        }
    }

    fn substitute(&self, text: &str) -> Vec<String> {
        let variables = Watched { known: &self.trace.variables, missed: Cell::new(false) };
        let runs_a_command = text.contains("$(") || text.contains('`');
        match Expander::new('\\').words(text, &variables) {
            Ok(words) if !variables.missed.get() && !runs_a_command => {
                self.spend(words.iter().map(|word| 1 + word.len() / 64).sum());
                words
            }
            _ => vec![UNKNOWN.to_owned()],
        }
    }

    fn expand(&self, word: &Word) -> Vec<String> {
        let matches = |text: String| {
            let pattern = resolve(self.cwd.as_deref(), &text).filter(|_| word.is_glob);
            let paths = pattern.map(|pattern| self.files.glob(&pattern, true)).unwrap_or_default();
            self.spend(paths.len());
            match (paths.is_empty(), word.is_glob) {
                (false, _) => paths,
                (true, true) => vec![format!("{UNKNOWN}{text}")],
                (true, false) => vec![text],
            }
        };
        self.substitute(&word.text).into_iter().flat_map(matches).collect()
    }

    pub(super) fn command(
        &mut self,
        mut argv: &[String],
        written: Vec<String>,
        place: Place,
        origin: Option<Script<'_>>,
    ) {
        while let [first, rest @ ..] = argv
            && (WRAPPERS.contains(&path::file_name(first)) || is_shell(first) && starts_with_manager(rest))
            && rest.first().is_none_or(|option| option != "-v")
        {
            argv = &rest[rest.iter().take_while(|arg| arg.starts_with('-') || arg.contains('=')).count()..];
        }
        let [program, args @ ..] = argv else { return };
        let (name, args, cwd) = (path::file_name(program).to_owned(), args.to_vec(), self.cwd.clone());
        let call = Call { program: name, args, written, cwd, place };
        if is_shell(program) || matches!(program.as_str(), "." | "source") {
            match call.operands(&["-o", "-eo", "-euo", "-exo", "-euxo"]).first() {
                Some(text) if call.has("c", "") => {
                    self.script(text, origin.unwrap_or(Script::Argument(&call.place)))
                }
                Some(file) => self.script_file(call.path(file), true, &call.place),
                None => {}
            }
        } else if !self.operate(&call) {
            if call.manager().is_none() {
                self.script_file(self.find_program(program), false, &call.place);
            }
            self.use_tool(&call);
        }
        self.trace.calls.push(call);
    }

    fn find_program(&self, program: &str) -> Option<String> {
        if program.contains('/') {
            return resolve(self.cwd.as_deref(), program);
        }
        let directories = self.trace.variables.get("PATH")?.split(':');
        directories
            .map(|directory| path::absolute(directory, program))
            .find(|path| self.files.get(path).is_some())
    }

    fn script_file(&mut self, path: Option<String>, is_read_by_shell: bool, place: &Place) {
        let Some(path) = path else { return };
        // One byte more than is parsed, so that a script past the limit gets its note.
        let Some(bytes) = self.files.get(&path).and_then(|file| file.head(self.reader, MAX_SCRIPT_BYTES + 1))
        else {
            return;
        };
        self.spend(bytes.len() / 64);
        let text = String::from_utf8_lossy(&bytes);
        let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        if is_read_by_shell || interpreter.split_whitespace().any(is_shell) {
            self.script(&text.replace("\r\n", "\n"), Script::File { path: &path, caller: place.span });
        }
    }
}

pub(crate) fn is_shell(program: &str) -> bool {
    SHELLS.contains(&path::file_name(program))
}

/// As in `sh mvnw`, whose script is the manager and is not followed.
fn starts_with_manager(argv: &[String]) -> bool {
    argv.first().is_some_and(|program| Manager::of(path::file_name(program)).is_some())
}

pub(crate) fn mount_target(mount: &Mount) -> Option<&str> {
    match mount {
        Mount::Bind(bind) => Some(&bind.target),
        Mount::Cache(cache) => Some(&cache.target),
        Mount::Tmpfs(tmpfs) => Some(&tmpfs.target),
        Mount::Secret(_) | Mount::Ssh(_) => None,
    }
}

/// Notices a variable that is not set here, since the base image or the container may set it.
struct Watched<'a> {
    known: &'a BTreeMap<String, String>,
    missed: Cell<bool>,
}

impl Variables for Watched<'_> {
    fn value(&self, name: &str) -> Option<&str> {
        let value = self.known.value(name);
        self.missed.set(self.missed.get() || value.is_none());
        value
    }
}
