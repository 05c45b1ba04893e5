//! Runs a script under the default grant for the current folder, and prints its envelope.
//!
//!     cargo run -p leash-sandbox --example confine -- 'touch ~/x'

use leash::{Command, Grant, Sandbox, Stdio};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script = std::env::args_os().nth(1).unwrap_or("touch ~/not-allowed".into());
    let sandbox = Sandbox::new(Grant::for_workspace(".")?)?;
    let child = sandbox.spawn(Command::shell(script).stdout(Stdio::Inherit).stderr(Stdio::Inherit))?;
    println!("{:#}", child.wait().await?.into_json());
    Ok(())
}
