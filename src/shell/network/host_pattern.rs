//! Hosts as a request names them, and the patterns that admit them. No I/O.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use url::Host;

/// The ports of a pattern that names none.
const WEB_PORTS: [u16; 2] = [80, 443];
/// Of a name that is only looked up, and of a ping.
pub const NO_PORT: u16 = 0;
const MAX_NAME_BYTES: usize = 253;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a host such as example.com, *.example.com, example.com:8443 or [2001:db8::1]:443")]
pub struct InvalidHost(String);

/// Where a command wants to connect. All spellings of one host are equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Reads `HOST` or `HOST:PORT`. User info, as in `a@b`, is an error, so it can never pass for the host.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Result<Self, InvalidHost> {
        let parse = || {
            let (host, port) = split_port(authority)?;
            Some(Self { host: parse_host(host)?, port: port.or(default_port)? })
        };
        parse().ok_or_else(|| InvalidHost(authority.to_owned()))
    }

    /// `None` for a name.
    pub fn address(&self) -> Option<SocketAddr> {
        match self.host {
            Host::Ipv4(address) => Some((address, self.port).into()),
            Host::Ipv6(address) => Some((address, self.port).into()),
            Host::Domain(_) => None,
        }
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: address_as_host(address.ip()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.port == NO_PORT { write!(out, "{}", self.host) } else { write!(out, "{}:{}", self.host, self.port) }
    }
}

/// One entry of `MCP_ALLOW_HOSTS`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostPattern {
    hosts: HostSet,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum HostSet {
    One(Host),
    /// Every name that ends in this, which begins with a dot.
    Subdomains(String),
    All,
}

/// Which of a host's addresses may be dialled. The wider of two is the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Admission {
    /// A wildcard matched.
    PublicAddresses,
    /// The person named this very host.
    AnyAddress,
}

impl HostPattern {
    /// `None` for a wildcard.
    pub fn host(&self) -> Option<&Host> {
        if let HostSet::One(host) = &self.hosts { Some(host) } else { None }
    }

    pub fn admits(&self, destination: &Destination) -> Option<Admission> {
        let has_port = self.port.map_or(WEB_PORTS.contains(&destination.port), |port| port == destination.port);
        if !has_port && destination.port != NO_PORT {
            return None;
        }
        match (&self.hosts, &destination.host) {
            (HostSet::One(own), host) => (own == host).then_some(Admission::AnyAddress),
            (HostSet::Subdomains(suffix), Host::Domain(name)) => {
                name.ends_with(suffix).then_some(Admission::PublicAddresses)
            }
            (HostSet::Subdomains(_), _) => None,
            (HostSet::All, _) => Some(Admission::PublicAddresses),
        }
    }
}

impl FromStr for HostPattern {
    type Err = InvalidHost;

    fn from_str(entry: &str) -> Result<Self, InvalidHost> {
        let parse = || {
            let (host, port) = split_port(entry.trim())?;
            let hosts = match host.strip_prefix("*.").map(parse_host) {
                Some(Some(Host::Domain(name))) => HostSet::Subdomains(format!(".{name}")),
                Some(_) => return None,
                None if host == "*" => HostSet::All,
                None => HostSet::One(parse_host(host)?),
            };
            Some(Self { hosts, port })
        };
        parse().ok_or_else(|| InvalidHost(entry.to_owned()))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            HostSet::One(host) => write!(out, "{host}")?,
            HostSet::Subdomains(suffix) => write!(out, "*{suffix}")?,
            HostSet::All => out.write_str("*")?,
        }
        self.port.iter().try_for_each(|port| write!(out, ":{port}"))
    }
}

fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => Some((host, Some(port.parse().ok().filter(|port| *port != 0)?))),
        _ => Some((text, None)),
    }
}

/// By the URL standard, which folds case, encodes international names, and reads `0x7f.1` as an address.
fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            let is_valid = name.split('.').all(|label| !label.is_empty() && label.bytes().all(is_plain));
            (is_valid && name.len() <= MAX_NAME_BYTES).then(|| Host::Domain(name.to_owned()))
        }
        Host::Ipv6(address) => Some(address_as_host(address.into())),
        address => Some(address),
    }
}

fn address_as_host(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// Whether `address` is on the internet: not private, loopback, link-local, shared, reserved or multicast.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Whether `address` is of the kind at which a cloud hands out a machine's credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => match address.segments() {
            // Through NAT64, and the range in which EC2 offers the same services.
            [0x64, 0xff9b, 0, 0, 0, 0, 0xa9fe, _] | [0xfd00, 0xec2, ..] => true,
            _ => address.is_unicast_link_local(),
        },
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // "This network", carrier-grade NAT, protocol assignments, benchmarking, and all from multicast up.
    let is_special =
        matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    !(is_special || address.is_private() || address.is_loopback() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 carry an IPv4 address, and lead to it.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        // So does Teredo.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const NAME: &str = "[a-w][a-z0-9]{0,6}(\\.[a-w][a-z0-9]{0,6}){1,2}";

    fn admission(pattern: &str, authority: &str) -> Option<Admission> {
        pattern.parse::<HostPattern>().unwrap().admits(&Destination::parse(authority, Some(443)).ok()?)
    }

    #[test]
    fn patterns_admit_their_hosts_and_ports() {
        use Admission::*;
        for (pattern, authority, wanted) in [
            ("example.com", "example.com:80", Some(AnyAddress)),
            ("example.com", "example.com:22", None),
            ("example.com", "www.example.com", None),
            ("example.com:8443", "example.com:8443", Some(AnyAddress)),
            ("example.com:8443", "example.com:443", None),
            ("*.example.com", "a.b.example.com", Some(PublicAddresses)),
            ("*.example.com", "example.com", None),
            ("*", "[2001:db8::1]", Some(PublicAddresses)),
            ("*", "example.com:22", None),
            ("*:22", "example.com:22", Some(PublicAddresses)),
            ("Bücher.example", "xn--bcher-kva.example", Some(AnyAddress)),
            ("*.xn--bcher-kva.example", "www.BÜCHER.example。", Some(PublicAddresses)),
            ("example.com", "ex\u{430}mple.com", None),
            ("[2001:DB8:0::1]:5000", "[2001:db8::0:1]:5000", Some(AnyAddress)),
        ] {
            assert_eq!(admission(pattern, authority), wanted, "{pattern} and {authority}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        let entries = "https://a.example a.example/x a.*.example *a.example *. *.10.0.0.1 a..b a:0 a:65536 a: :80 \
                       ::1 [::1 [fe80::1%lo] 10.0.0.0/8 a;b $(a) .";
        for entry in entries.split(' ').chain(["", "a b", "a\nb", &"a.".repeat(200)]) {
            assert!(entry.parse::<HostPattern>().is_err(), "{entry}");
        }
    }

    #[test]
    fn only_the_internet_is_public() {
        let closed = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.0.1 172.31.0.1 192.168.0.1 224.0.0.1 \
                      255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: fc00::1 fe80::1 ff02::1";
        let open = "203.0.113.1 172.32.0.1 ::ffff:203.0.113.1 64:ff9b::cb00:7101 2001:db8::1";
        for (addresses, wanted) in [(closed, false), (open, true)] {
            addresses.split(' ').for_each(|each| assert_eq!(is_public(each.parse().unwrap()), wanted, "{each}"));
        }
    }

    #[test]
    fn link_local_addresses_are_known_in_every_form() {
        let local = "169.254.0.1 169.254.255.255 ::ffff:169.254.0.1 64:ff9b::a9fe:1 fe80::1 febf::1 fd00:ec2::1";
        let others = "169.253.255.255 169.255.0.0 10.0.0.1 127.0.0.1 64:ff9b::cb00:7101 fec0::1 fd00::1 ::1";
        for (addresses, wanted) in [(local, true), (others, false)] {
            addresses.split(' ').for_each(|each| assert_eq!(is_link_local(each.parse().unwrap()), wanted, "{each}"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn letter_case_and_a_final_dot_do_not_matter(name in NAME, upper: u32, dot in "\\.?") {
            let spell = |(at, letter): (usize, char)| if upper >> at & 1 == 1 { letter.to_ascii_uppercase() } else { letter };
            let spelt = name.char_indices().map(spell).collect::<String>() + &dot;
            prop_assert_eq!(admission(&name, &spelt), Some(Admission::AnyAddress));
            prop_assert_eq!(admission(&spelt, &name), Some(Admission::AnyAddress));
        }

        #[test]
        fn an_international_name_equals_its_ascii_form(label in "[a-z]{0,4}[äéñøж][a-z]{0,4}") {
            let ascii = Destination::parse(&format!("{label}.example"), Some(443)).unwrap().to_string();
            prop_assert!(ascii.starts_with("xn--"));
            prop_assert_eq!(admission(&format!("{}.example", label.to_uppercase()), &ascii), Some(Admission::AnyAddress));
        }

        #[test]
        fn a_listed_name_inside_another_admits_nothing(name in NAME, glue in "(@|:443@|#@|%40|/|\\\\|\\.|\\?|%00)") {
            for pattern in [name.clone(), format!("*.{name}")] {
                for authority in [format!("{name}{glue}x.zz"), format!("a.{name}{glue}x.zz"), format!("x{name}")] {
                    prop_assert_eq!(admission(&pattern, &authority), None);
                }
            }
        }

        #[test]
        fn every_spelling_of_an_address_is_that_address(number: u32) {
            let address = Ipv4Addr::from_bits(number);
            let [a, b, c, d] = address.octets();
            for spelt in [
                format!("{number}"),
                format!("0X{number:x}"),
                format!("0{a:o}.0x{b:x}.{c}.{d}."),
                format!("{a}.{}", number & 0xff_ffff),
                format!("[::ffff:{address}]"),
                format!("[0:0::FFFF:{:x}:{:x}]", number >> 16, number & 0xffff),
            ] {
                prop_assert_eq!(Destination::parse(&spelt, Some(80)).unwrap().host, Host::<String>::Ipv4(address));
            }
        }

        #[test]
        fn a_pattern_reads_back_as_it_prints(text in "(\\*\\.?)?[a-cA0-2.:\\[\\]é%@-]{0,12}") {
            if let Ok(pattern) = text.parse::<HostPattern>() {
                prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
            }
        }
    }
}
