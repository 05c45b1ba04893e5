//! The rules as pure functions: no address here is ever contacted.

use super::host::Scope;
use super::*;

fn silent(rule: &str) -> Routed {
    Routed { rule: rule.parse().unwrap(), policy: "silent".into(), handler: Arc::new(()) }
}

fn rules(allowed: &[&str]) -> NetRules {
    let mut rules = NetRules::default();
    allowed.iter().for_each(|rule| rules.allow(rule.parse().unwrap()));
    rules
}

fn allowed(rules: &NetRules, host: &str, port: u16) -> bool {
    matches!(rules.decide(host, port), Decision::Allowed(_))
}

/// The remedy, if `a.example.com:443` is refused once it has resolved to `address`.
fn remedy_when_resolved(rules: &NetRules, address: &str) -> Option<String> {
    let to = endpoint("a.example.com", 443).unwrap();
    rules.vet(&to, rules.rule_for(&to).unwrap(), &[address.parse().unwrap()]).err().map(|denial| denial.remedy.unwrap())
}

#[test]
fn rules_have_one_canonical_form() {
    for (written, canonical) in [
        ("Example.COM.", "example.com"),
        ("https://Example.com/", "example.com:443"),
        ("http://example.com:8080", "example.com:8080"),
        ("bücher.test:81", "xn--bcher-kva.test:81"),
        ("*.Example.org.:*", "*.example.org:*"),
        ("*:*", "*"),
        ("::1", "[::1]"),
        ("[::ffff:127.0.0.1]:5", "127.0.0.1:5"),
        ("0x7f.1:5", "127.0.0.1:5"),
        ("unix:/run//db.sock", "unix:/run/db.sock"),
        ("Unix:41", "unix:41"),
        ("unix.:*", "unix:*"),
        ("https://unix", "unix:443"),
    ] {
        let rule: HostRule = written.parse().unwrap();
        assert_eq!(rule.to_string(), canonical);
        assert_eq!(canonical.parse(), Ok(rule));
    }
}

#[test]
fn a_bad_rule_says_what_to_write() {
    for (written, advice) in [
        ("https://example.com/repos", "routes"),
        ("example.com:0", "65535"),
        ("example.com:http", "65535"),
        ("a*.example.com", "*.suffix"),
        ("", "*.suffix"),
        ("a..test", "*.suffix"),
        ("unix:db.sock", "absolute"),
        ("redis://example.com", "port"),
        ("https://me:hunter2@example.com", "password"),
    ] {
        let error = written.parse::<HostRule>().unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn names_and_ports_match_exactly() {
    let rules = rules(&["example.com", "*.example.org:8443"]);
    assert!(allowed(&rules, "EXAMPLE.com.", 80) && allowed(&rules, "example.com", 443));
    assert!(allowed(&rules, "a.b.example.org", 8443));
    for (host, port) in [("example.com", 22), ("a.example.com", 80), ("example.org", 8443), ("aexample.org", 8443)] {
        assert!(!allowed(&rules, host, port), "{host}");
    }
    assert!(!allowed(&rules, "other.test\0.example.org", 8443));
}

#[test]
fn a_refusal_names_the_host_and_a_flag_to_paste() {
    for (host, remedy) in [("API.example.com", "--allow-host api.example.com:443"), ("::1", "--allow-host '[::1]:443'")]
    {
        let Decision::Refused(denial) = NetRules::default().decide(host, 443) else { panic!("{host} is open") };
        assert_eq!(denial.remedy.as_deref(), Some(remedy));
    }
}

#[test]
fn a_wildcard_reaches_public_addresses_only() {
    let rules = rules(&["*"]);
    assert!(allowed(&rules, "example.com", 22) && allowed(&rules, "203.0.114.1", 443));
    for host in ["localhost", "127.0.0.1", "2130706433", "10.0.0.1", "[::ffff:10.0.0.1]", "0.0.0.0", "fd00::1"] {
        assert!(!allowed(&rules, host, 443), "{host}");
    }
    assert_eq!(remedy_when_resolved(&rules, "203.0.114.1"), None);
    assert_eq!(remedy_when_resolved(&rules, "10.0.0.1").unwrap(), "--allow-host a.example.com:443");
}

#[test]
fn an_exact_name_may_be_private_but_local_only_if_allowed_or_pinned() {
    let mut exact = rules(&["*", "a.example.com"]);
    assert_eq!(remedy_when_resolved(&exact, "10.0.0.1"), None);
    assert_eq!(remedy_when_resolved(&exact, "::ffff:127.0.0.1").unwrap(), "--allow-host 127.0.0.1:443");
    assert!(remedy_when_resolved(&exact, "169.254.1.1").is_some());
    assert_eq!(remedy_when_resolved(&rules(&["a.example.com", "localhost"]), "::1"), None);
    exact.pin("A.example.com.", "127.0.0.1".parse().unwrap());
    assert_eq!(remedy_when_resolved(&exact, "127.0.0.1"), None);
}

#[test]
fn addresses_inside_other_addresses_keep_their_scope() {
    for (address, scope) in
        [("64:ff9b::7f00:1", Scope::Local), ("2002:a00:1::", Scope::Private), ("fe80::1", Scope::Local)]
    {
        assert_eq!(Scope::of(address.parse().unwrap()), scope, "{address}");
    }
}

#[test]
fn only_an_address_rule_allows_a_direct_connection() {
    let mut rules = rules(&["*", "db.test:1", "localhost:2", "127.0.0.1:3", "localhost:4"]);
    rules.pin("db.test", "127.0.0.1".parse().unwrap());
    rules.add_route(silent("127.0.0.1:4"));
    let direct = |address: &str| rules.allows_address(address.parse().unwrap());
    assert!(direct("[::1]:2") && direct("127.0.0.1:2") && direct("[::ffff:127.0.0.1]:3"));
    assert!(!direct("127.0.0.1:1") && !direct("[::1]:3") && !direct("203.0.114.1:80") && !direct("127.0.0.1:4"));
    assert!(allowed(&rules, "db.test", 1));
}

#[test]
fn a_route_outranks_a_plain_rule() {
    let mut rules = rules(&["api.test:443", "db.test:5432", "localhost", "*.test"]);
    rules.add_route(silent("api.test"));
    assert!(matches!(rules.decide("api.test", 443), Decision::Routed { policy, .. } if policy == "silent"));
    assert_eq!(rules.direct_names(), ["db.test"]);
}

#[test]
fn paths_have_one_normal_form() {
    for (path, normal) in [
        ("/", "/"),
        ("/a/../../b/.", "/b/"),
        ("//a///b/", "/a/b/"),
        ("/a/%2E%2e/%7eb", "/~b"),
        ("/@scope%2fname/é", "/@scope%2Fname/%C3%A9"),
        ("/a;v=1/...", "/a;v=1/..."),
    ] {
        assert_eq!(normalize_path(path).as_deref(), Ok(normal));
        assert_eq!(normalize_path(normal).as_deref(), Ok(normal));
    }
    for path in ["a", "/a/..%2Fb", "/a/..\\b", "/a/..;/b", "/a/%252e%252e/b", "/%zz", "/%00"] {
        assert!(normalize_path(path).is_err(), "{path}");
    }
}

#[test]
fn a_socket_that_ends_in_a_space_reads_back_as_itself() {
    for text in ["unix:/ /", "unix:/run/db\t/."] {
        let rule: HostRule = text.parse().unwrap();
        assert_eq!(rule.to_string().parse::<HostRule>().unwrap(), rule, "{text:?}");
    }
    assert_eq!("unix:/run/my db/s/".parse::<HostRule>().unwrap().to_string(), "unix:/run/my db/s");
}
