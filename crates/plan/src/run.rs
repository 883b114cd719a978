//! RUN.

use overply_dockerfile::{CommandLine, Error, Instruction, Variables};

use crate::args::{CACHE_NAMESPACE, HOSTNAME};
use crate::lower::Lowering;
use crate::mount::{self, Surroundings};
use crate::{Input, Mount, Network, RunOp, Script, copy};

const AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";

impl Lowering<'_> {
    /// The step, and its entry in the history. `inputs` has what each `--mount` names with `from`.
    pub fn run(
        &self,
        instruction: &Instruction,
        command: &CommandLine,
        inputs: &[Option<Input>],
    ) -> Result<(RunOp, String), Error> {
        refuse_privileges(instruction)?;
        let (argv, script) = self.program(instruction, command)?;
        let cwd = self.cwd();
        let mounts = self.mounts(instruction, inputs, &cwd)?;
        let variables = &self.arguments.variables;

        let mut env = variables.assignments();
        if let Some(Mount::Ssh(ssh)) = mounts.iter().find(|mount| matches!(mount, Mount::Ssh(_)))
            && variables.value(AGENT_VARIABLE).is_none()
        {
            env.push(format!("{AGENT_VARIABLE}={}", ssh.target));
        }
        let proxies = self.shared.proxies.pairs().filter(|(name, _)| variables.value(name).is_none());
        let proxy_env: Vec<String> = proxies.map(|(name, value)| format!("{name}={value}")).collect();

        let declared = self.arguments.declared.pairs();
        let mut history: Vec<String> = declared
            .map(|(name, _)| format!("{name}={}", variables.value(name).unwrap_or_default()))
            .collect();
        if !history.is_empty() {
            history.insert(0, format!("|{}", history.len()));
        }
        history.extend(argv.iter().cloned());

        let user = self.image.config.user.clone();
        let texts = [&env, &proxy_env, &history].into_iter().flatten().chain([&user, &cwd]);
        self.shared.expansion.charge(instruction.span, texts)?;
        let network = network(instruction, self.shared.options.network)?;
        let hostname = self.shared.options.build_args.get(HOSTNAME).filter(|name| !name.is_empty()).cloned();
        let run = RunOp { argv, env, proxy_env, user, cwd, network, hostname, mounts, script };
        Ok((run, format!("RUN {} # buildkit", history.join(" "))))
    }

    fn program(
        &self,
        instruction: &Instruction,
        command: &CommandLine,
    ) -> Result<(Vec<String>, Option<Script>), Error> {
        let CommandLine::Shell(word) = command else { return Ok((self.argv(command), None)) };
        match instruction.heredocs.as_slice() {
            [lone] if lone.marker == word.span && lone.content().starts_with("#!") => {
                let path = format!("/dev/pipes/{}", copy::heredoc_name(lone)?);
                Ok((self.with_shell(path.clone()), Some(Script { path, content: lone.content() })))
            }
            [lone] if lone.marker == word.span => Ok((self.with_shell(lone.content()), None)),
            heredocs => {
                let mut text = word.text.clone();
                text.extend(heredocs.iter().flat_map(|heredoc| ["\n", &heredoc.body, &heredoc.name]));
                Ok((self.with_shell(text), None))
            }
        }
    }

    fn mounts(
        &self,
        instruction: &Instruction,
        inputs: &[Option<Input>],
        cwd: &str,
    ) -> Result<Vec<Mount>, Error> {
        let namespace = self.shared.options.build_args.get(CACHE_NAMESPACE).filter(|name| !name.is_empty());
        let mut mounts = Vec::new();
        for (flag, from) in instruction.flags.iter().filter(|flag| flag.name == "mount").zip(inputs) {
            self.shared.expansion.charge(flag.span, [cwd])?;
            let surroundings = Surroundings {
                cwd,
                scope: self.scope(),
                cache_namespace: namespace.map(String::as_str),
                from: *from,
                earlier_ssh_mounts: mounts.iter().filter(|mount| matches!(mount, Mount::Ssh(_))).count(),
            };
            mounts.push(mount::lower(flag, &surroundings)?);
        }
        Ok(mounts)
    }
}

fn network(instruction: &Instruction, default: Network) -> Result<Network, Error> {
    let Some(flag) = instruction.flag("network") else { return Ok(default) };
    match flag.value.as_str() {
        "default" => Ok(default),
        "none" => Ok(Network::None),
        "host" => Ok(Network::Host),
        other => {
            Err(Error::new(flag.span, format!("`--network` takes default, none or host, not `{other}`")))
        }
    }
}

fn refuse_privileges(instruction: &Instruction) -> Result<(), Error> {
    let security = instruction.flag("security").filter(|flag| flag.value != "sandbox");
    match security.or(instruction.flag("device")) {
        Some(flag) => {
            Err(Error::new(flag.span, format!("`RUN --{}={}` is not supported", flag.name, flag.value))
                .with_hint("every step runs in the default sandbox, with the default devices"))
        }
        None => Ok(()),
    }
}
