//! A rule, a host and a request's path each have one form, which reads back as itself.

#![no_main]

use leash::net::{HostRule, canonical_host, normalize_path};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(rule) = text.parse::<HostRule>() {
        assert_eq!(rule.to_string().parse::<HostRule>().ok(), Some(rule));
    }
    if let Ok(host) = canonical_host(text) {
        assert_eq!(canonical_host(&host).ok().as_ref(), Some(&host));
        assert!(host.parse::<HostRule>().unwrap().matches(text, 443));
    }
    if let Ok(path) = normalize_path(text) {
        assert_eq!(normalize_path(&path).as_ref(), Ok(&path));
        assert!(!path.contains("//") && path.split('/').all(|segment| segment != ".." && segment != "."));
    }
});
