//! Regular expressions from clients. As in Kafka they are in RE2's syntax and must match the whole text.

use regex_lite::Regex;

use crate::limits::PATTERN_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("The regular expression is not valid: {0}")]
pub struct InvalidPattern(String);

#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(source: &str) -> Result<Self, InvalidPattern> {
        if source.len() > PATTERN_BYTES {
            return Err(InvalidPattern(format!("it is longer than {PATTERN_BYTES} bytes")));
        }
        // Alone first, so that a stray parenthesis cannot pair with the ones around it.
        let whole = Regex::new(source).and_then(|_| Regex::new(&format!("^(?:{source})$")));
        whole.map(Self).map_err(|error| InvalidPattern(error.to_string()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}
