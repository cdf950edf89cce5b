//! `penstock simulate`.

use std::fs;
use std::path::Path;

use proto_tests::tool::{Tool, example};
use serde_json::{Value, json};

const SCALED: &str = "simulate --load load.csv --tier servicebus-premium --autoscale setting.json";

/// Each action's day of the month and time, and the units after it.
fn actions(report: &Value) -> Vec<String> {
    let show = |action: &Value| format!("{} {}", &action["time"].as_str().unwrap()[8..16], action["to"]);
    report["actions"].as_array().unwrap().iter().map(show).collect()
}

fn scale(setting: &str, cpu_rows: &str) -> Value {
    Tool::default()
        .file("setting.json", setting)
        .file("load.csv", &format!("time,cpu_percent\n{cpu_rows}"))
        .json(SCALED)
}

/// Our example, and Microsoft's of the same shape where a copy lies beside the checkout.
fn with_microsofts(ours: &str) -> (String, Option<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../shared/data/autoscale-{ours}"));
    let theirs = fs::read_to_string(&path).inspect_err(|_| eprintln!("skipped: there is no {}", path.display()));
    (example(ours), theirs.ok())
}

#[test]
fn profiles_hold_their_units_through_the_weekend() {
    let (ours, theirs) = with_microsofts("profiles.json");
    let thursday_to_monday = "2027-01-07T12:00Z,0\n2027-01-11T12:00Z,0";
    let report = scale(&ours, thursday_to_monday);
    assert_eq!(actions(&report), ["07T12:00 8", "07T18:30 1", "08T06:30 8", "08T18:30 1", "11T06:30 8"]);
    assert_eq!(report["unit_hours"], 96 + 7 * (7 + 13 + 6));
    if let Some(theirs) = theirs {
        let report = scale(&theirs, thursday_to_monday);
        assert_eq!(actions(&report), ["07T12:00 16", "07T21:00 1", "08T06:00 16", "08T21:00 1", "11T06:00 16"]);
    }
}

#[test]
fn a_template_follows_rising_and_falling_load_with_its_cooldowns() {
    let (ours, theirs) = with_microsofts("template.json");
    let rows = "2027-01-05T00:00Z,500\n2027-01-05T01:00Z,5\n2027-01-05T03:00Z,5";
    let out = ["05T00:01 2", "05T00:06 4", "05T00:11 8"];
    assert_eq!(actions(&scale(&ours, rows)), [out, ["05T01:06 4", "05T01:36 2", "05T02:06 1"]].concat());
    if let Some(theirs) = theirs {
        assert_eq!(actions(&scale(&theirs, rows)), [out, ["05T01:07 4", "05T01:12 2", "05T01:17 1"]].concat());
    }
}

#[test]
fn a_weekend_profile_keeps_its_local_hours_when_the_clocks_change() {
    let (ours, theirs) = with_microsofts("template.json");
    for template in [ours].into_iter().chain(theirs) {
        let report = scale(&template, "2027-03-13T06:00Z,5\n2027-03-15T00:00Z,5");
        assert_eq!(actions(&report), ["13T11:00 2", "13T23:00 1", "14T10:00 2", "14T22:00 1"]);
    }
}

#[test]
fn a_parameters_file_changes_the_template() {
    let tool = Tool::default()
        .file("setting.json", &example("template.json"))
        .file("values.json", r#"{"parameters": {"mostUnits": {"value": 2}}}"#)
        .file("load.csv", "time,cpu_percent\n0,500\n3600,0");
    let report = tool.json(&format!("{SCALED} --autoscale-parameters values.json --autoscale-lag 5 --explain"));
    assert_eq!((actions(&report), &report["throttled_seconds"]), (vec!["01T00:06 2".to_owned()], &json!(3600)));
    assert_eq!(report["not_taken"][0]["outcome"], "at_limit");
}

#[test]
fn an_empty_cpu_column_is_a_missing_metric() {
    let report = scale(&example("template.json"), "0,5\n600,\n3600,");
    assert_eq!(actions(&report), ["01T00:20 2"]);
}

#[test]
fn an_overload_is_throttled_until_its_backlog_is_gone() {
    for (tier, column, allowed, limit) in [
        ("standard --units 2", "ingress_events_per_s", 2000, "ingress_events"),
        ("basic", "egress_bytes_per_s", 2 << 20, "egress_bytes"),
        ("premium", "ingress_bytes_per_s", 5 << 20, "ingress_bytes"),
        ("servicebus-standard", "ingress_events_per_s", 1000, "credits"),
        ("servicebus-premium", "egress_events_per_s", 4000, "cpu"),
    ] {
        let run = |rate: i32| {
            let load = format!("time,{column}\n0,{rate}\n100,0\n3600,0");
            Tool::default().file("load.csv", &load).json(&format!("simulate --load load.csv --tier {tier}"))
        };
        assert_eq!(run(allowed)["throttled_seconds"], 0, "{tier}");
        let report = run(3 * allowed);
        assert_eq!(report["throttled_seconds_by_limit"], json!({ limit: 299 }), "{tier}");
        let backlog = &report["worst_backlog"];
        let amount = backlog["events"].as_f64().unwrap() + backlog["bytes"].as_f64().unwrap();
        assert!((amount / f64::from(allowed) - 200.0).abs() < 4.0, "{tier}: {backlog}");
    }
}

#[test]
fn a_load_beyond_all_reason_is_simply_throttled() {
    let tool = Tool::default().file("load.csv", "time,ingress_events_per_s,egress_events_per_s\n0,1e15,1e15\n60,0,0");
    let report = tool.json("simulate --load load.csv --tier standard --event-size 1e15 --chart chart.svg");
    assert_eq!(report["throttled_seconds"], 60);
}

#[test]
fn auto_inflate_climbs_and_stays() {
    let tool = Tool::default()
        .file("load.csv", "time,ingress_events_per_s\n0,500\n3600,1500\n3660,2500\n3720,0\n10800,0")
        .file("penstock.toml", "tier = 'standard'\nauto-inflate = 10");
    let report = tool.json("simulate --load load.csv --config penstock.toml");
    assert_eq!(
        (actions(&report), &report["unit_hours"]),
        (vec!["01T01:00 2".to_owned(), "01T01:01 3".to_owned()], &json!(7))
    );
}

#[test]
fn the_manual_shows_what_its_examples_give() {
    let manual = example("../autoscale.md");
    let tool = ["load.csv", "template.json"].iter().fold(Tool::default(), |tool, name| tool.file(name, &example(name)));
    let mut shown = 0;
    for block in manual.split("```console\n$ penstock ").skip(1) {
        let (line, output) = block.split("```").next().unwrap().split_once('\n').unwrap();
        assert_eq!(tool.text(line), output);
        shown += 1;
    }
    assert_eq!((shown, fs::read_to_string(tool.path("chart.svg")).unwrap()), (2, example("chart.svg")));
}

#[test]
fn an_error_names_the_file_and_the_place() {
    let tool = Tool::default()
        .file("setting.json", &example("template.json").replace(r#""defaultValue": 8"#, r#""minValue": 1"#))
        .file("profiles.json", &example("profiles.json"))
        .file("penstock.toml", "units = 1\nsmtp-security = 'some'")
        .file("load.csv", "time,cpu_percent\n0,5\n60,many");
    for (line, message) in [
        (SCALED, "setting.json: $.resources[0].properties.profiles[1].capacity.maximum: the parameter \"mostUnits\""),
        ("simulate --load load.csv", "load.csv: row 3: cpu_percent: \"many\""),
        ("simulate --load load.csv --config penstock.toml", "penstock.toml: smtp-security: "),
        ("simulate --load none.csv", "none.csv: "),
        ("simulate --load load.csv --autoscale profiles.json", "tier unlimited has no units to scale"),
        ("simulate --load load.csv --tier premium --units 3", "1, 2, 4, 6"),
    ] {
        let error = tool.failure(line);
        assert!(error.contains(message), "{error}");
    }
}
