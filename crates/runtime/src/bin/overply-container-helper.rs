//! A helper for programs that cannot call `enter_if_helper` first in their own `main`, such as tests.

fn main() -> std::process::ExitCode {
    overply_runtime::enter_if_helper();
    eprintln!("error: this program is started by `Runtime::with_helper`, not by hand");
    std::process::ExitCode::FAILURE
}
