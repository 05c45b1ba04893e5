//! The owner's `no_proxy` list. No standard defines it, so this takes the forms of curl, Go and Python together.

use std::net::IpAddr;

use crate::net::host::{Endpoint, Host};

pub(super) struct NoProxy(Vec<(Hosts, Option<u16>)>);

enum Hosts {
    Any,
    /// A name and every name below it.
    Domain(String),
    /// The names below it alone.
    Below(String),
    /// An address, and how many of its first bits count.
    Block(IpAddr, u32),
}

impl NoProxy {
    /// An entry that is not understood is skipped, since other programs read the same list.
    pub(super) fn parse(list: &str) -> Self {
        Self(list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter_map(entry).collect())
    }

    pub(super) fn covers(&self, to: &Endpoint) -> bool {
        self.0.iter().any(|(hosts, port)| port.is_none_or(|port| port == to.port) && hosts.covers(&to.host))
    }
}

fn entry(text: &str) -> Option<(Hosts, Option<u16>)> {
    Hosts::parse(text).map(|hosts| (hosts, None)).or_else(|| {
        let (hosts, port) = text.rsplit_once(':')?;
        Some((Hosts::parse(hosts)?, Some(port.parse().ok()?)))
    })
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self::Any);
        }
        if let Some((address, bits)) = text.split_once('/') {
            return Some(Self::Block(address.parse().ok()?, bits.parse().ok()?));
        }
        let below = text.strip_prefix("*.");
        Some(match Host::parse(below.or(text.strip_prefix('.')).unwrap_or(text))? {
            Host::Name(name) if below.is_some() => Self::Below(name),
            Host::Name(name) => Self::Domain(name),
            Host::Address(address) => Self::Block(address, 128),
        })
    }

    fn covers(&self, host: &Host) -> bool {
        let is_below = |name: &str, domain: &str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        match (self, host) {
            (Self::Any, _) => true,
            (Self::Domain(domain), Host::Name(name)) => name == domain || is_below(name, domain),
            (Self::Below(domain), Host::Name(name)) => is_below(name, domain),
            (Self::Block(block, bits), Host::Address(address)) => {
                let difference = match (block, address) {
                    (IpAddr::V4(a), IpAddr::V4(b)) => u128::from(a.to_bits() ^ b.to_bits()) << 96,
                    (IpAddr::V6(a), IpAddr::V6(b)) => a.to_bits() ^ b.to_bits(),
                    _ => return false,
                };
                difference.leading_zeros() >= *bits
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::rules::endpoint;

    #[test]
    fn each_form_covers_its_hosts_and_no_others() {
        for (list, covered, other) in [
            ("a.test", "x.a.test", "xa.test"),
            (".A.test.", "a.test", "b.test"),
            ("*.a.test", "x.a.test", "a.test"),
            ("a.test:8080 b.test:80", "a.test", "b.test"),
            ("?, b.test\tc.test,", "c.test", "d.test"),
            ("192.0.2.1:8080", "192.0.2.1", "192.0.2.2"),
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("2001:db8::1", "2001:db8::1", "2001:db8::2"),
            ("[2001:db8::1]:8080", "2001:db8::1", "2001:db8::2"),
            ("2001:db8::/48", "2001:db8::9", "2001:db8:1::9"),
        ] {
            let covers = |host| NoProxy::parse(list).covers(&endpoint(host, 8080).unwrap());
            assert!(covers(covered) && !covers(other), "{list}");
        }
        assert!(NoProxy::parse("a.test, *").covers(&endpoint("192.0.2.1", 1).unwrap()));
    }
}
