//! The docs say what the broker does.

use kafka_protocol::messages::ApiKey;
use proto_tests::Broker;

#[test]
fn the_compatibility_page_lists_exactly_what_is_advertised() {
    let page = include_str!("../../../docs/compatibility.md");
    let table =
        page.lines().skip_while(|line| !line.starts_with("| Key |")).skip(2).take_while(|line| !line.is_empty());
    let row = |(&key, versions): (&i16, &std::ops::RangeInclusive<i16>)| {
        let (name, (min, max)) = (ApiKey::try_from(key).unwrap(), versions.clone().into_inner());
        if min == max { format!("| {key} | {name:?} | {min} |") } else { format!("| {key} | {name:?} | {min}-{max} |") }
    };
    let advertised: Vec<_> = Broker::start().connect().advertised().iter().map(row).collect();
    assert_eq!(table.collect::<Vec<_>>(), advertised);
}
