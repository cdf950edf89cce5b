//! The rows of a load file that follow its header, whatever separates their cells.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use itertools::Itertools;

use super::Problem;
use super::columns::{Alias, Header};
use crate::limits::LOAD_PREAMBLE_BYTES;

pub struct Table {
    pub header: Header,
    pub separator: u8,
    rows: Reader<Box<dyn Read>>,
    row: ByteRecord,
    header_line: u64,
}

impl Table {
    pub fn open(path: &Path, aliases: &[Alias]) -> Result<Self, Problem> {
        let (mut input, mut start) = (crate::text::open(path)?, Vec::new());
        input.by_ref().take(LOAD_PREAMBLE_BYTES).read_to_end(&mut start)?;
        if start.starts_with(b"PK\x03\x04") {
            return Err(Problem::Workbook);
        }
        // Old Mac programs end a line with a carriage return alone.
        let (end, mut length) = (if start.contains(&b'\n') { b'\n' } else { b'\r' }, 0);
        for (line, header_line) in start.split_inclusive(|&byte| byte == end).zip(1..) {
            length += line.len();
            let found = b";\t,|".iter().find_map(|&separator| Some((separator, header(line, separator, aliases)?)));
            if let Some((separator, header)) = found {
                let header = header.map_err(|message| Problem::Row(header_line, message))?;
                let rest = Box::new(Cursor::new(start.split_off(length)).chain(input).chain(Cursor::new([end])));
                let rows = reader(separator).terminator(Terminator::Any(end)).from_reader(rest as Box<dyn Read>);
                return Ok(Self { header, separator, rows, row: ByteRecord::new(), header_line });
            }
        }
        Err(Problem::NoHeader)
    }

    /// Moves to the next row that has anything in it, unless the file ends.
    pub fn advance(&mut self) -> Result<bool, Problem> {
        while self.rows.read_byte_record(&mut self.row)? {
            let filled = (0..self.row.len()).rfind(|&at| !self.row[at].trim_ascii().is_empty());
            match filled {
                None => {}
                Some(_) if self.row[0].starts_with(b"#") => {}
                Some(last) if last < self.header.width => return Ok(true),
                Some(_) => return Err(self.problem("it has more cells than the header; quote numbers with commas")),
            }
        }
        Ok(false)
    }

    pub fn cell(&self, index: usize) -> Cow<'_, str> {
        let bytes = self.row.get(index).unwrap_or_default();
        match str::from_utf8(bytes) {
            Ok(text) => unwrap(text).into(),
            Err(_) => unwrap(&String::from_utf8_lossy(bytes)).to_owned().into(),
        }
    }

    pub fn time_cell(&self) -> Cow<'_, str> {
        let mut cells = self.header.time.clone().map(|index| self.cell(index));
        if self.header.time.len() == 1 { cells.next().unwrap_or_default() } else { cells.join(" ").into() }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        let after = self.rows.position();
        Problem::Row(self.header_line + after.record().max(after.line() - 1), message.into())
    }
}

fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

fn header(line: &[u8], separator: u8, aliases: &[Alias]) -> Option<Result<Header, String>> {
    let row = reader(separator).from_reader(line).into_byte_records().next()?.ok()?;
    Header::recognize(&row.iter().map(|cell| unwrap(&String::from_utf8_lossy(cell)).to_owned()).collect_vec(), aliases)
}

/// Quotes stay on a cell that has a space before them.
fn unwrap(cell: &str) -> &str {
    cell.trim().trim_matches('"')
}
