//! Regular expressions from clients. As in Kafka they are in RE2's syntax and must match the whole text.

use regex_lite::{Regex, RegexBuilder};

use crate::limits::{COMPILED_PATTERN_BYTES, PATTERN_BYTES};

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
        let compile = |source: &str| RegexBuilder::new(source).size_limit(COMPILED_PATTERN_BYTES).build();
        // Alone first, so that a stray parenthesis cannot pair with the ones around it.
        let whole = compile(source).and_then(|_| compile(&format!("^(?:{source})$")));
        whole.map(Self).map_err(|error| InvalidPattern(error.to_string()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_long_list_of_names_fits_but_neither_a_short_bomb_nor_too_long_a_text() {
        let names = (0..400).map(|number| format!("orders-of-region-{number}")).join("|");
        assert!(Pattern::new(&names).unwrap().matches("orders-of-region-399"));
        assert!(Pattern::new("((.*){200}){200}").is_err());
        let spaces = |bytes: usize| Pattern::new(&format!("(?x){}", " ".repeat(bytes - 4))).is_ok();
        assert_eq!([PATTERN_BYTES, PATTERN_BYTES + 1].map(spaces), [true, false]);
    }
}
