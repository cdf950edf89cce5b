//! Event Hubs calls that a reset overtakes, as it can on several threads.

use super::*;
use crate::event::{Address, Draft};

fn with_configured_hub() -> Fixture {
    let mut it = Fixture::new();
    let settings = NamespaceSettings { topic: Some(vec!["hub:2".parse().unwrap()]), ..NamespaceSettings::default() };
    it.namespace = Namespace::open(DEFAULT_NAME, &settings, it.disk.clone()).unwrap();
    it
}

fn send_across_reset(namespace: &Namespace, to: &str) -> Result<(), HubError> {
    let address = Address::parse(to).unwrap();
    let mut publication = namespace.publication(&address).unwrap();
    publication.push(Draft::default().finish(None, b"event")).unwrap();
    namespace.reset().unwrap();
    namespace.send(publication)
}

#[test]
fn a_send_or_a_description_goes_to_the_hub_that_the_reset_made() {
    let it = with_configured_hub();
    let before = it.namespace.hub("hub").unwrap();
    assert_eq!(send_across_reset(&it.namespace, "hub/Partitions/1"), Ok(()));
    assert_eq!(it.namespace.partition_info(&before, 1).unwrap().last.unwrap().offset, 0);
    assert_eq!(it.namespace.hub("hub").unwrap().traffic.incoming.total().events, 1);
}

#[test]
fn a_send_is_to_be_tried_again_if_the_partitions_differ_and_finds_no_hub_that_has_gone() {
    let it = with_configured_hub();
    it.namespace.grow_topic("hub", 3, Vec::new(), false).unwrap();
    assert_eq!(send_across_reset(&it.namespace, "hub"), Err(HubError::Storage));
    it.create("other", 1, &[]);
    assert_eq!(send_across_reset(&it.namespace, "other"), Err(HubError::NotFound("other".to_owned())));
}
