//! Wrong and forged requests, and the document that says which are right.

use proto_tests::wire::Member;

use super::*;

fn broker_with_state() -> Broker {
    let broker = Broker::with(&["--topic", "orders:2"]);
    seed(&broker, "orders", &["a"]);
    broker.connect().form_group(Member::new("billing"));
    broker.connect().commit(&Member::new("empty"), &broker.connect().topic("orders").unwrap(), 0, 0).unwrap();
    broker.http().pause_clock();
    broker
}

fn state(broker: &Broker) -> [Value; 4] {
    ["/topics", "/groups", "/groups/billing/timeline", "/clock"].map(|path| get(broker, path))
}

#[test]
fn a_wrong_request_is_told_what_is_allowed_and_changes_nothing() {
    let broker = broker_with_state();
    let (http, before) = (broker.http(), state(&broker));
    for (request, body, status, words) in [
        ("GET /reset", "", 405, "method: expected POST, not GET"),
        ("POST /reset?namespace=other", "", 400, "unknown field `namespace`"),
        ("POST /reset", r#"{"topics": ["orders"]}"#, 422, "unknown field `topics`"),
        ("POST /rest", "", 404, "openapi.json"),
        ("POST /namespaces/other/reset", "", 404, r#"no namespace "other""#),
        ("POST /topics", r#"{"name": "a b"}"#, 422, "name: "),
        ("POST /topics", r#"{"name": "orders"}"#, 409, "name: "),
        ("POST /topics", r#"{"name": "new", "partitions": 0}"#, 422, "partitions: "),
        ("POST /topics", r#"{"name": "new", "config": {"retention.ms": "long"}}"#, 422, "retention.ms"),
        ("POST /topics", r#"{"name": "new", "size": 1}"#, 422, "expected one of `name`, `partitions`, `config`"),
        ("POST /topics", "{", 400, "JSON"),
        ("GET /topics/order", "", 404, r#"there are: "__consumer_offsets", "orders""#),
        ("GET /topics/%FF", "", 400, "`topic`"),
        ("GET /topics/orders/records?partition=2", "", 422, "partition: expected 0 to 1"),
        ("GET /topics/orders/records?limit=0", "", 400, "limit: "),
        ("GET /topics/orders/records?limit=100001", "", 422, "limit: expected 1 to 100000"),
        ("GET /topics/orders/records?offset=-1", "", 422, "offset: expected 0 or more"),
        ("GET /topics/orders/records?page=x", "", 422, "page: "),
        ("GET /topics/orders/records?isolation=all", "", 400, "`read_committed` or `read_uncommitted`"),
        ("POST /topics/orders/records?partitioner=x", r#"{"value": 1}"#, 400, "`murmur2`, `crc32`, `service`"),
        ("POST /topics/__consumer_offsets/records", r#"{"value": 1}"#, 422, "topic: "),
        ("GET /topics/orders/wait", "", 400, "missing field `records`"),
        ("GET /topics/orders/wait?records=1&timeout_ms=3600001", "", 422, "timeout_ms: expected 0 to 3600000"),
        ("GET /groups/billing/wait", "", 422, "members, lag or both"),
        ("GET /groups/billing/wait?members=two", "", 400, "members: "),
        ("GET /groups/billing/wait?member=2", "", 400, "`members`, `lag`, `timeout_ms`"),
        ("POST /groups/biling/rebalance", "", 404, r#"there are: "billing", "empty""#),
        ("POST /groups/empty/rebalance", "", 409, "no members"),
        ("POST /groups/billing/members/nobody/expire", "", 404, r#""nobody"; there are: ""#),
        ("POST /clock/advance", r#"{"seconds": 1}"#, 422, "expected `ms`"),
        ("POST /clock/advance", r#"{"ms": 999999999999}"#, 422, "ms: expected 0 to"),
        ("POST /clock/resume", r#"{"ms": 1}"#, 422, "unknown field `ms`"),
    ] {
        let reply = match request.split_once(' ').unwrap() {
            ("GET", path) => http.get(&format!("/api/v1{path}")),
            (_, path) => http.post_bytes(&format!("/api/v1{path}"), "application/json", body.as_bytes()),
        };
        assert!(
            reply.status == status && reply.json()["error"].as_str().unwrap().contains(words),
            "{request}: {reply:?}"
        );
    }
    for path in ["/reset", "/api/v2/reset"] {
        assert!(http.post(path, &json!({})).json()["error"].is_string());
    }
    assert_eq!(state(&broker), before);
}

#[test]
fn a_web_page_can_reset_nothing() {
    let broker = broker_with_state();
    let (http, before) = (broker.http(), state(&broker));
    let rebound = format!("elsewhere.test:{}", http.address().port());
    for headers in [
        &[("Origin", "https://elsewhere.test")][..],
        &[("Origin", "null")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Host", &rebound), ("Origin", &format!("http://{rebound}"))],
    ] {
        for path in ["/reset", "/namespaces/default/reset", "/topics/orders/records", "/groups/billing/rebalance"] {
            assert_eq!(
                http.post_with_headers(&format!("/api/v1{path}"), headers, &json!({})).status,
                403,
                "{headers:?}"
            );
        }
    }
    // An image or a link sends a GET, with no origin.
    assert_eq!(http.get("/api/v1/reset").status, 405);
    assert_eq!(state(&broker), before);
}

#[test]
fn every_path_in_the_manual_is_in_the_document_for_each_namespace() {
    let document = get(&Broker::start(), "/openapi.json");
    let rows = include_str!("../../../../docs/testing.md").lines().filter_map(|row| row.strip_prefix("| `"));
    let calls: Vec<_> = rows.filter_map(|row| row.split(['`', '?']).next()?.split_once(" /")).collect();
    assert!(calls.len() > 12, "{calls:?}");
    for (method, path) in calls {
        for prefix in ["", "/namespaces/{name}"] {
            assert!(
                document["paths"][format!("{prefix}/{path}")][method.to_lowercase()].is_object(),
                "{method} {path}"
            );
        }
    }
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "no schema {name}");
    }
}
