//! The suite's confined program: it makes the calls that no shell can, and imitates the places that leash runs in.

#![allow(unsafe_code, clippy::unwrap_used)]

mod calls;
mod files;
mod minimal;
mod outer;
mod races;
mod reach;
mod sockets;
mod steps;

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let outcome = match words[..] {
        ["call", number, ref arguments @ ..] => calls::make(number, arguments),
        ["files", seed] => files::run(seed.parse().unwrap()),
        ["steps"] => steps::run(),
        ["restarted"] => files::restarted(),
        ["interrupted"] => files::interrupted(),
        ["under", place, program, ref arguments @ ..] => outer::run(place, program, arguments),
        ["minimal", choices, program, ref arguments @ ..] => minimal::run(choices, program, arguments),
        ["race", kind, open, closed] => races::run(kind, open, closed),
        ["race-a-check", kind, open, closed] => races::beat_a_check(kind, open, closed),
        ["reach", kind, port, path] => reach::run(kind, port.parse().unwrap(), path, false),
        ["reach-past-a-check", kind, port, path] => reach::run(kind, port.parse().unwrap(), path, true),
        ["serve", kind, address] => sockets::serve(kind, address),
        ["send", kind, address, text] => sockets::send(kind, address, text),
        _ => Err(std::io::Error::other("unknown probe")),
    };
    if let Err(error) = outcome {
        println!("{:?}", error.kind());
        std::process::exit(1);
    }
}
