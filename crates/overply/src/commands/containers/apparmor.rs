//! The AppArmor profile without which Ubuntu 24.04 gives an ordinary user no usable user namespace.

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE_FILE: &str = "/etc/apparmor.d/overply";

pub fn profile(program: &str) -> String {
    // AppArmor reads the path as a pattern.
    let escape =
        |character| r#"\"*?[]{}^"#.contains(character).then_some('\\').into_iter().chain([character]);
    let program: String = program.chars().flat_map(escape).collect();
    format!(
        r#"# Lets Overply make user namespaces. It confines nothing.
abi <abi/4.0>,
include <tunables/global>

profile overply "{program}" flags=(unconfined) {{
  userns,

  include if exists <local/overply>
}}"#
    )
}

/// How to install the profile, on a host that asks for one.
pub fn fix() -> Option<String> {
    std::fs::read_to_string(RESTRICTION).ok().filter(|value| value.trim() == "1")?;
    let program = std::env::current_exe().ok()?.to_string_lossy().replace('\'', r"'\''");
    Some(format!(
        "install Overply's AppArmor profile: '{program}' doctor --apparmor-profile '{program}' | sudo tee {PROFILE_FILE} \
         && sudo apparmor_parser -r {PROFILE_FILE}"
    ))
}
