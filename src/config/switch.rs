//! Flags that are on or off.

use clap::Arg;
use clap::builder::BoolishValueParser;

pub(super) trait Switch {
    /// For an `Option<bool>`: `--flag` or `--flag=BOOL`, and otherwise left to a variable or the file.
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        let flag = self.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true");
        flag.value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }
}
