//! What this machine calls itself, and whom it asks for names. Nothing here sends a packet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use url::Host;

use crate::fs::host;

pub const DNS_PORT: u16 = 53;

/// Whether `address` is loopback's, or that of one of this machine's interfaces.
pub fn is_own_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    if address.is_loopback() || address.is_unspecified() {
        return true;
    }
    // Connecting a datagram socket only picks the route, whose source is the target itself if that is local.
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((address, 9)).and(socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}

/// As [`is_own_address`], also for a name that `/etc/hosts` gives such an address.
pub fn is_own_host(host: &Host) -> bool {
    let name = match host {
        Host::Ipv4(address) => return is_own_address((*address).into()),
        Host::Ipv6(address) => return is_own_address((*address).into()),
        Host::Domain(name) => name,
    };
    let table = host::read_text("/etc/hosts").unwrap_or_default();
    let address = lines_of_words(&table).find_map(|mut words| {
        let address = words.next()?;
        if words.any(|word| word.eq_ignore_ascii_case(name)) { address.parse().ok() } else { None }
    });
    name == "localhost" || address.is_some_and(is_own_address)
}

/// What resolv.conf(5) says.
#[derive(Debug, Default)]
pub struct Resolvers {
    addresses: Vec<IpAddr>,
    search_domains: Vec<String>,
    own_name: String,
}

impl Resolvers {
    pub fn read() -> Self {
        let text = |path| host::read_text(path).unwrap_or_default();
        Self::parse(&text("/etc/resolv.conf"), text("/proc/sys/kernel/hostname").trim())
    }

    fn parse(text: &str, own_name: &str) -> Self {
        let mut resolvers = Self { own_name: own_name.to_ascii_lowercase(), ..Self::default() };
        for mut words in lines_of_words(text) {
            match words.next() {
                Some("nameserver") => {
                    let address = words.next().and_then(|word| word.split('%').next()?.parse::<IpAddr>().ok());
                    resolvers.addresses.extend(address);
                }
                Some("search" | "domain") => {
                    resolvers.search_domains.extend(words.map(|word| word.trim_matches('.').to_ascii_lowercase()));
                }
                _ => {}
            }
        }
        resolvers.search_domains.extend(resolvers.own_name.split_once('.').map(|(_, domain)| domain.to_owned()));
        resolvers
    }

    /// One on loopback counts too, since it passes names on.
    pub fn contain(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        address.port() == DNS_PORT && (ip.is_loopback() || ip.is_unspecified() || self.addresses.contains(&ip))
    }

    /// The hosts that a query for `name` may be about, shortest first. A resolver adds its search domains, and a
    /// service's record has labels such as `_tcp` in front.
    pub fn hosts_behind<'a>(&self, mut name: &'a str) -> Vec<&'a str> {
        while let Some((_, rest)) = name.strip_prefix('_').and_then(|name| name.split_once('.')) {
            name = rest;
        }
        let shorter = self.search_domains.iter().filter_map(|domain| name.strip_suffix(domain)?.strip_suffix('.'));
        let mut hosts: Vec<_> = shorter.chain([name]).collect();
        hosts.sort_by_key(|host| host.len());
        hosts
    }

    /// Whether `host` has no room for a secret: it is this machine, or an address whose name is wanted.
    pub fn is_harmless(&self, host: &str) -> bool {
        let digits = host.strip_suffix(".in-addr.arpa").or_else(|| host.strip_suffix(".ip6.arpa"));
        let is_digit_group = |label: &str| label.len() <= 3 && label.bytes().all(|byte| byte.is_ascii_hexdigit());
        host == "localhost" || host == self.own_name || digits.is_some_and(|it| it.split('.').all(is_digit_group))
    }
}

fn lines_of_words(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_read_without_what_the_resolver_added() {
        let resolvers = Resolvers::parse("nameserver fe80::1%e # router\nsearch svc.test. Test\n", "box");
        assert_eq!(resolvers.hosts_behind("_db._tcp.a.example.svc.test")[0], "a.example");
        assert!(resolvers.contain("[fe80::1]:53".parse().unwrap()));
        assert!(!resolvers.contain("[fe80::1]:80".parse().unwrap()));
        assert!(!resolvers.contain("203.0.113.1:53".parse().unwrap()));
        assert!(resolvers.is_harmless("box") && resolvers.is_harmless("1.113.0.203.in-addr.arpa"));
        assert!(!resolvers.is_harmless("words.113.0.203.in-addr.arpa"));
    }
}
