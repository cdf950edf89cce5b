use std::io::Write;

use super::Quantity::*;
use super::*;

const MONDAY_MS: i64 = 1_799_020_800_000;

fn read_with(bytes: &[u8], reading: &Reading) -> Result<Vec<Span>, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let read = || {
        let mut load = LoadFile::open(file.path(), reading)?;
        std::iter::from_fn(|| load.next_span().transpose()).collect::<Result<_, _>>()
    };
    read().map_err(|error| error.problem.to_string())
}

fn read(text: &str) -> Result<Vec<Span>, String> {
    read_with(text.as_bytes(), &Reading::default())
}

#[test]
fn the_same_load_however_it_was_saved() {
    let plain = "time,ingress_bytes_per_s\n2027-01-04T23:00:00Z,1500\n2027-01-05T00:00:00Z,2.5\n";
    let expected = read(plain).unwrap();
    let first = (MONDAY_MS + 23 * 3_600_000, MONDAY_MS + 24 * 3_600_000, Some(1500.0));
    assert_eq!((expected[0].start_ms, expected[0].end_ms, expected[0].rates[IngressBytes]), first);
    for text in [
        "\u{feff}Bytes in, by time\r\n\r\nTime;Ingress_Bytes_Per_S;\r\n04.01.2027 23:00;1.500;\r\n;;\r\n05.01.2027 00:00;2,5;",
        "TIME\tINGRESS BYTES PER S\r1/4/2027 11:00 PM\t1,500\r1/5/2027 12:00:00 AM\t2.5\r",
        "date|time|note|ingressBytesPerSecond\n4/1/27|23:00|x|1 500\n# quiet\n5/1/27|0:00||2.5",
        "sep=,\n\"Time\",\"Bytes in/s\"\n1799103600000,1.5 kB/s\n1799107200000,2.50 B/s",
        "time, ingress_bytes_per_s\n\"Jan 4, 2027 18:00 -05:00\", 1.5e3\n5 January 2027, \"2.5\"",
        "ingress_bytes_per_s,timestamp\n1500,2027/01/04 23:00:00 UTC\n2.5,2027-01-05 01:00+01:00",
    ] {
        assert_eq!(read(text).as_ref(), Ok(&expected), "{text}");
    }
    let utf16: Vec<_> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_with(&utf16, &Reading::default()), Ok(expected));
}

#[test]
fn azures_sums_are_spread_over_their_rows() {
    let export = "Start time,2027-01-04\nMetric,Incoming Messages\n\n\
        ,\"Incoming Messages (Sum), out-a\",\"Incoming Messages (Sum), b\",OutgoingBytes,CPU (Max)\n\
        2027-01-04 00:00,300,600,,20%\n2027-01-04 00:05,0,1.5K,3000,30%";
    let spans = read_with(export.as_bytes(), &Reading { cpu_units: Some(4), ..Reading::default() }).unwrap();
    assert_eq!(spans[0].rates, Rates([Some(3.0), None, None, None, Some(80.0)]));
    assert_eq!(spans[1].rates, Rates([Some(5.0), None, None, Some(10.0), Some(120.0)]));
    assert_eq!(spans[1].end_ms, MONDAY_MS + 600_000);
}

#[test]
fn series_named_after_their_topics_can_be_declared() {
    let column = ["When=time", "Orders=ingress_events_per_s", "{topic=\"b\"}=ingress_events_per_s"];
    let reading = Reading { column: column.map(|alias| alias.parse().unwrap()).into(), ..Reading::default() };
    let spans = read_with(b"when,orders,{topic=\"b\"},allowed\n0,1,2,9\n60,0,0,9", &reading).unwrap();
    assert_eq!(spans[0].rates, Rates([Some(3.0), None, None, None, None]));
    assert!("orders=events".parse::<Alias>().is_err());
}

#[test]
fn local_times_go_through_the_repeated_hour() {
    let text = "time,cpu_percent\n2027-11-07 01:00,1\n2027-11-07 01:30,1\n2027-11-07 01:00,1\n2027-11-07 01:30,1";
    let reading = Reading { time_zone: time_zone("Eastern Standard Time").ok(), ..Reading::default() };
    let spans = read_with(text.as_bytes(), &reading).unwrap();
    assert_eq!(spans.iter().map(|span| (span.end_ms - span.start_ms) / 60_000).collect::<Vec<_>>(), [30, 30, 30, 0]);
}

#[test]
fn what_is_wrong_or_unclear_is_named_with_its_row() {
    for (text, message) in [
        ("title\ntime,cpu\n0,1\n60,lots", "row 4: cpu: \"lots\" is not a number"),
        ("time,cpu\r\n0,1\r\n\r\n60,-1\r\n", "row 4: cpu: \"-1\" is not a number"),
        ("time,cpu\n0,1,5\n60,1", "row 2: it has more cells than the header"),
        ("time;cpu\n0;1.234\n60;5", "row 2: cpu: \"1.234\" may have a decimal or a thousands mark"),
        ("time;cpu\n0;1,5\n60;2.5", "row 3: cpu: \"2.5\" is not a number"),
        (
            "time,cpu\n1/2/2027 0:00,1\n1/2/2027 1:00,1",
            "row 2: the time \"1/2/2027 0:00\" may have its day or its month",
        ),
        ("time,cpu\n60,1\n0,1", "row 3: the time \"0\" is not after"),
        ("time,cpu\n2027-01-01,1\n2072-01-01,1", "row 3: the time \"2072-01-01\" is more than"),
        ("time,cpu\n46391.25,1\n46391.5,1", "row 2: the time \"46391.25\" looks like a spreadsheet's"),
        ("time,cpu\n0,1e15\n60,2e15", "row 3: cpu: \"2e15\" is too large"),
        (&format!("{}\ntime,cpu\n0,1\n60,1", "x".repeat(256 << 10)), "no row is a header"),
        ("time,cpu\nsoon,1", "row 2: the time \"soon\" cannot be read"),
        ("time,Incoming Bytes (Avg)\n0,1", "row 1: the column \"Incoming Bytes (Avg)\" does not give the traffic"),
        ("time,cpu\n0,1", "it needs two rows"),
        ("time,load\n0,1", "no row is a header"),
        ("", "no row is a header"),
        ("PK\x03\x04", "it is a workbook"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}
