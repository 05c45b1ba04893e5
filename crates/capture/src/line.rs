//! Holds back the line being written, since a carriage return or a backspace may still change it.

/// A longer line is data, not a progress bar: it is passed on as it comes.
const MAX_HELD: usize = 4096;

/// Receives cleaned text.
pub(crate) trait Sink {
    fn write(&mut self, text: &str);
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    held: String,
    /// The line's start has been passed on, so it can no longer be taken back.
    passed_on: bool,
    /// The cursor is at the line's start: the next text replaces the line.
    returned: bool,
    redrawn: bool,
}

impl Line {
    /// Takes text that has no control character but tabs and line feeds.
    pub(crate) fn text(&mut self, text: &str, out: &mut impl Sink) {
        if text.is_empty() {
            return;
        }
        if std::mem::take(&mut self.returned) {
            self.after_return(text.starts_with('\n'), out);
        }
        let (whole_lines, rest) = text.split_at(memchr::memrchr(b'\n', text.as_bytes()).map_or(0, |at| at + 1));
        if !whole_lines.is_empty() {
            self.flush(out);
            out.write(whole_lines);
            (self.passed_on, self.redrawn) = (false, false);
        }
        if self.passed_on || self.held.len() + rest.len() > MAX_HELD {
            self.flush(out);
            out.write(rest);
            self.passed_on = true;
        } else {
            self.held.push_str(rest);
        }
    }

    fn after_return(&mut self, line_ends: bool, out: &mut impl Sink) {
        if line_ends {
            // A CRLF ending is content, which someone who edits the file has to know of.
            if !self.redrawn {
                self.held.push('\r');
            }
        } else if std::mem::take(&mut self.passed_on) {
            out.write("\n");
        } else {
            self.erase();
        }
    }

    pub(crate) fn carriage_return(&mut self) {
        self.returned = true;
    }

    pub(crate) fn has_returned(&self) -> bool {
        self.returned
    }

    pub(crate) fn backspace(&mut self) {
        if !self.returned {
            self.held.pop();
        }
    }

    pub(crate) fn erase_to_end(&mut self) {
        if self.returned {
            self.erase();
        }
    }

    pub(crate) fn erase(&mut self) {
        self.held.clear();
        self.redrawn = true;
    }

    /// Passes on the line as it stands.
    pub(crate) fn flush(&mut self, out: &mut impl Sink) {
        if !self.held.is_empty() {
            out.write(&self.held);
            self.held.clear();
        }
    }
}
