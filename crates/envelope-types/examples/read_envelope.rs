//! Reads an envelope from standard input and lists what was refused.
//!
//!     leash-cli run --json -c 'touch ~/x' | cargo run -p envelope-types --example read_envelope

use envelope_types::ToolEnvelope;

fn main() -> Result<(), serde_json::Error> {
    let envelope: ToolEnvelope = serde_json::from_reader(std::io::stdin().lock())?;
    println!("sandbox {}, exit code {:?}", envelope.sandbox_kind, envelope.exit_code);
    for denial in &envelope.denials {
        println!("refused {} {}: {}", denial.kind, denial.target, denial.reason);
    }
    Ok(())
}
