//! How long `penstock simulate` takes over a load with a row for every second, and how much memory.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use proto_tests::process::peak_memory_kib;
use proto_tests::tool::{Tool, example};

const DAY: u32 = 86_400;
const WEEK_GOAL: Duration = Duration::from_secs(1);
const GROWTH_GOAL_KIB: u64 = 1024;

pub fn run() -> bool {
    let tool = Tool::default().file("template.json", &example("template.json"));
    println!("{:>4}  {:>9}  {:>8}  {:>12}", "days", "rows", "seconds", "peak memory");
    let [day, week, month] = [1, 7, 28].map(|days| {
        write_load(&tool, days).expect("write the load");
        let (took, peak_kib) = (0..3).map(|_| measure(&tool)).min().expect("three runs");
        println!("{days:>4}  {:>9}  {:>8.3}  {peak_kib:>8} KiB", days * DAY, took.as_secs_f64());
        (took, peak_kib)
    });
    week.0 < WEEK_GOAL && month.1 < day.1 + GROWTH_GOAL_KIB
}

/// A daily wave with noise, which keeps autoscale busy and is throttled on its way up.
fn write_load(tool: &Tool, days: u32) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(tool.path("load.csv"))?);
    writeln!(file, "time,ingress_bytes_per_s,ingress_events_per_s,egress_bytes_per_s,egress_events_per_s")?;
    for second in 0..days * DAY {
        let wave = 1.0 - (TAU * f64::from(second) / f64::from(DAY)).cos();
        let events = (wave * 5000.0) as u32 + second.wrapping_mul(2_654_435_761) % 1000;
        let (day, hour, minute, bytes) = (1 + second / DAY, second / 3600 % 24, second / 60 % 60, events * 600);
        writeln!(file, "2027-03-{day:02}T{hour:02}:{minute:02}:{:02}Z,{bytes},{events},{bytes},{events}", second % 60)?;
    }
    file.flush()
}

/// The memory is 0 where there is no `/proc`.
fn measure(tool: &Tool) -> (Duration, u64) {
    let line = "simulate --load load.csv --tier servicebus-premium --autoscale template.json --chart chart.svg";
    let (started, mut peak_kib) = (Instant::now(), 0);
    let mut child = tool.command(line).stdout(Stdio::null()).spawn().expect("run penstock");
    loop {
        if let Some(status) = child.try_wait().expect("poll penstock") {
            assert!(status.success());
            return (started.elapsed(), peak_kib);
        }
        peak_kib = peak_memory_kib(child.id()).unwrap_or(peak_kib);
        thread::sleep(Duration::from_millis(2));
    }
}
