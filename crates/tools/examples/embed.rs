//! Runs one command under the default grant for the current folder, and prints its envelope.

use leash::{Command, Grant, Sandbox};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), tools::Error> {
    let runner = tools::Runner::new(Sandbox::new(Grant::for_workspace(".")?)?);
    let envelope = runner.run(Command::shell("echo hi; touch ~/x 2>/dev/null; true")).await?;
    println!("{:#}", envelope.into_json());
    Ok(())
}
