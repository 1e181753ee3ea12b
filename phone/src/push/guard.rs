//! A device chooses its endpoint, and must not turn the host on the host's own network.

use std::net::{IpAddr, Ipv4Addr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

const ENDPOINT_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
#[error("a push endpoint must be HTTPS on a public address, unless --push-allow names its origin")]
pub struct NotPublic;

/// Checks all that the URL itself tells. A name is checked by [`PublicOnly`] at each connection.
pub fn check(endpoint: &Url) -> Result<(), NotPublic> {
    let may_be_public = match endpoint.host() {
        Some(Host::Ipv4(ip)) => is_public(ip.into()),
        Some(Host::Ipv6(ip)) => is_public(ip.into()),
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit_once('.').is_some_and(|(_, top)| top != "localhost")
        }
        None => false,
    };
    let is_plain = endpoint.username().is_empty()
        && endpoint.password().is_none()
        && endpoint.as_str().len() <= ENDPOINT_BYTES;
    (endpoint.scheme() == "https" && may_be_public && is_plain).then_some(()).ok_or(NotPublic)
}

/// Resolves a name to its public addresses alone. The connection is made to those very addresses,
/// so a name cannot change its answer after the check.
pub struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<_> = found.filter(|address| is_public(address.ip())).collect();
            if public.is_empty() {
                return Err(NotPublic.into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            // Shared space, which Tailscale uses; protocol and benchmark ranges; multicast and up.
            let is_special = matches!(
                ip.octets(),
                [0, ..]
                    | [100, 64..128, ..]
                    | [192, 0, 0, _]
                    | [198, 18 | 19, ..]
                    | [224..=255, ..]
            );
            let is_local = ip.is_loopback() || ip.is_private() || ip.is_link_local();
            !(is_special || is_local || ip.is_documentation())
        }
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 leads to the IPv4 address in the last four bytes.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
            }
            // Tunnels and documentation.
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_on_a_public_address_passes() {
        let passes = |url: &str| check(&url.parse().unwrap()).is_ok();
        let public =
            "push.example.com push.example.com:8443 17.0.0.1 [2a00::1] [64:ff9b::17.0.0.1]";
        for host in public.split(' ') {
            assert!(passes(&format!("https://{host}/x")), "{host}");
            assert!(!passes(&format!("http://{host}/x")), "{host}");
        }
        let private = "localhost localhost. a.localhost printer 127.1 0x7f000001 0.0.0.0 10.0.0.1 \
            172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 255.255.255.255 [::1] [::] [fd00::1] \
            [fe80::1] [::ffff:127.0.0.1] [64:ff9b::10.0.0.1] [2002:a00:1::] a:b@push.example.com";
        for host in private.split(' ') {
            assert!(!passes(&format!("https://{host}/x")), "{host}");
        }
    }

    #[tokio::test]
    async fn a_name_that_leads_to_loopback_does_not_resolve() {
        let resolved = PublicOnly.resolve("localhost".parse().unwrap()).await;
        assert!(resolved.is_err_and(|error| error.is::<NotPublic>()));
    }
}
