//! Keeps each entry of the log on one line and away from the terminal, whatever names clients have put into it.

use std::io::{self, Write};

use crate::limits::LOG_LINE_BYTES;

/// Each write is one entry.
pub struct OneLine<W>(pub W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let (text, mut line) = (String::from_utf8_lossy(entry.trim_ascii_end()), String::new());
        for letter in text.chars() {
            match letter {
                _ if line.len() >= LOG_LINE_BYTES => {
                    line.push_str("...");
                    break;
                }
                '"' | '\'' | '\\' => line.push(letter),
                _ => line.extend(letter.escape_debug()),
            }
        }
        line.push('\n');
        self.0.write_all(line.as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_entry_is_cut() {
        let mut log = OneLine(Vec::new());
        log.write_all(&[b'x'; LOG_LINE_BYTES + 1]).unwrap();
        assert_eq!(log.0, [&[b'x'; LOG_LINE_BYTES][..], b"...\n"].concat());
    }
}
