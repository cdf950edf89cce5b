//! Text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    File::open(path).map(decode)
}

/// The file's text as UTF-8. A byte-order mark, which Windows tools write, names another encoding.
pub fn decode(file: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

/// JSON as .NET and Azure read it, with its comments and trailing commas turned into spaces.
pub fn plain_json(text: &str) -> String {
    let mut json = text.trim_start_matches('\u{feff}').to_owned();
    // A stray slash stops this, and the parser then says better where that is.
    let _ = json_strip_comments::strip(&mut json);
    json
}
