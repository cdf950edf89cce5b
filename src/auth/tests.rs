use super::Operation::*;
use super::Resource::{Cluster, Group, Topic};
use super::acl::*;
use super::*;

/// A name that ends in `…` is a prefix.
fn rule(permission: i8, user: &str, operation: i8, resource: Resource<'_>) -> Acl {
    let (resource_type, name) = resource.type_and_name();
    let (pattern_type, name) = name.strip_suffix('…').map_or((LITERAL, name), |prefix| (PREFIXED, prefix));
    Acl {
        pattern: Pattern { resource_type, pattern_type, name: name.to_owned() },
        entry: Entry { principal: format!("User:{user}"), host: WILDCARD.to_owned(), operation, permission },
    }
}

fn authorizer(is_open_by_default: bool, rules: impl IntoIterator<Item = Acl>) -> Authorizer {
    let mut authorizer = Authorizer::new(vec![Principal::user("root")], is_open_by_default);
    rules.into_iter().for_each(|rule| authorizer.insert(rule));
    authorizer
}

fn user(name: &str) -> Caller {
    Caller { principal: Principal::user(name), host: "::1".parse().unwrap(), grant: None }
}

#[test]
fn a_rule_reaches_its_name_its_prefix_or_everything_of_its_type() {
    let rules = [Topic("orders"), Topic("log-…"), Group("*")].map(|resource| rule(ALLOW, "ada", Read as i8, resource));
    let authorizer = authorizer(false, rules);
    let reads = |resource| authorizer.allows(&user("ada"), Read, resource);
    assert_eq!([Topic("orders"), Topic("log-"), Topic("log-é"), Group("any")].map(reads), [true; 4]);
    assert_eq!([Topic("orders2"), Topic("log"), Topic("*"), Cluster].map(reads), [false; 4]);
    assert!(!authorizer.allows(&user("bob"), Read, Topic("orders")));
    assert!(!authorizer.allows(&user("ada"), Write, Topic("orders")));
}

#[test]
fn denying_beats_allowing_but_not_a_super_user() {
    let rules = [rule(ALLOW, "ada", ALL_OPERATIONS, Topic("pay")), rule(DENY, "*", Write as i8, Topic("p…"))];
    let authorizer = authorizer(false, rules);
    assert!(authorizer.allows(&user("ada"), Read, Topic("pay")));
    assert!(!authorizer.allows(&user("ada"), Write, Topic("pay")));
    assert!(authorizer.allows(&user("root"), Write, Topic("pay")));
}

#[test]
fn only_allowing_implies_describing() {
    for (granted, implied) in [(Read, Describe), (Write, Describe), (Delete, Describe), (AlterConfigs, DescribeConfigs)]
    {
        let allowing = authorizer(false, [rule(ALLOW, "ada", granted as i8, Topic("t"))]);
        assert!(allowing.allows(&user("ada"), implied, Topic("t")));
        let rules = [rule(DENY, "ada", granted as i8, Topic("t")), rule(ALLOW, "ada", implied as i8, Topic("t"))];
        assert!(authorizer(false, rules).allows(&user("ada"), implied, Topic("t")));
    }
    assert!(!authorizer(false, [rule(ALLOW, "ada", Create as i8, Cluster)]).allows(&user("ada"), Describe, Cluster));
}

#[test]
fn a_resource_is_open_by_default_only_while_no_rule_is_about_it() {
    let for_bob = rule(ALLOW, "bob", Read as i8, Topic("t"));
    let mut authorizer = authorizer(true, [for_bob.clone(), for_bob.clone()]);
    assert_eq!([Topic("t"), Topic("u")].map(|topic| authorizer.allows(&user("ada"), Write, topic)), [false, true]);
    authorizer.remove(&for_bob);
    assert!(authorizer.allows(&user("ada"), Write, Topic("t")));
    assert_eq!(authorizer.count(), 0);
}

#[test]
fn a_host_is_an_address_in_any_spelling() {
    let allows_from = |host: &str| {
        let mut acl = rule(ALLOW, "ada", Read as i8, Topic("t"));
        acl.entry.host = host.to_owned();
        authorizer(false, [acl]).allows(&user("ada"), Read, Topic("t"))
    };
    assert_eq!(["::1", "0:0:0:0:0:0:0:1", "127.0.0.1", "localhost"].map(allows_from), [true, true, false, false]);
}

#[test]
fn some_topic_is_writable_unless_a_denial_covers_all_that_is_allowed() {
    let writes_some = |allowed, denied| {
        let rules = [(ALLOW, allowed), (DENY, denied)]
            .map(|(permission, name)| rule(permission, "ada", Write as i8, Topic(name)));
        authorizer(false, rules).allows_writing_some_topic(&user("ada"))
    };
    assert!(writes_some("a", "b") && writes_some("a…", "a") && writes_some("a…", "ab…") && writes_some("*", "a…"));
    assert!(!writes_some("a", "a") && !writes_some("ab…", "a…") && !writes_some("a", "*"));
    assert!(!authorizer(false, []).allows_writing_some_topic(&user("ada")));
    assert!(authorizer(true, []).allows_writing_some_topic(&user("ada")));
}

#[test]
fn a_filter_finds_rules_by_their_spelling_or_by_their_reach() {
    let acls = ["pay", "pay…", "p…", "*", "other"].map(|name| rule(ALLOW, "ada", Read as i8, Topic(name)));
    let every = Filter {
        resource_type: ANY,
        pattern_type: ANY,
        name: None,
        principal: None,
        host: None,
        operation: ANY,
        permission: ANY,
    };
    let found = |filter: Filter<'_>| acls.each_ref().map(|acl| u8::from(filter.matches(acl)));
    let by_name = |pattern_type| found(Filter { pattern_type, name: Some("pay"), ..every });
    assert_eq!(found(every), [1; 5]);
    assert_eq!(by_name(ANY), [1, 1, 0, 0, 0]);
    assert_eq!(by_name(LITERAL), [1, 0, 0, 0, 0]);
    assert_eq!(by_name(PREFIXED), [0, 1, 0, 0, 0]);
    assert_eq!(by_name(MATCH), [1, 1, 1, 1, 0]);
    assert_eq!(found(Filter { principal: Some("User:*"), ..every }), [0; 5]);
    assert_eq!(found(Filter { permission: DENY, ..every }), [0; 5]);
    assert!(Filter { operation: 0, ..every }.check().is_err());
}

#[test]
fn a_rule_must_be_specific() {
    let spoilers: [fn(&mut Acl); 7] = [
        |acl| acl.pattern.resource_type = ANY,
        |acl| acl.pattern.resource_type = Cluster.type_and_name().0,
        |acl| acl.pattern.pattern_type = MATCH,
        |acl| acl.pattern.name.clear(),
        |acl| acl.entry.principal = "ada".to_owned(),
        |acl| acl.entry.operation = ANY,
        |acl| acl.entry.permission = ANY,
    ];
    for spoil in spoilers {
        let mut acl = rule(ALLOW, "ada", Read as i8, Topic("t"));
        assert_eq!(acl.check(), Ok(()));
        spoil(&mut acl);
        assert!(acl.check().is_err(), "{acl:?}");
    }
}
