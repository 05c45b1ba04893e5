//! Prints the clean head and tail of standard input: `ls --color=always -R /usr | cargo run --example head_and_tail`.

use std::io::{self, BufRead, BufReader};

use capture::{Capture, Keep};

fn main() -> io::Result<()> {
    let mut capture = Capture::new(1024, Keep::HeadAndTail);
    let mut input = BufReader::with_capacity(256 << 10, io::stdin().lock());
    while let bytes @ [_, ..] = input.fill_buf()? {
        capture.push(bytes);
        let len = bytes.len();
        input.consume(len);
    }
    let captured = capture.finish();
    print!("{}", captured.text);
    eprintln!("kept {} of {} bytes", captured.text.len(), captured.raw_bytes);
    Ok(())
}
