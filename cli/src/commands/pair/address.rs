//! The address that goes into a pairing link, and what to do if a phone cannot use it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use mship_config::Settings;
use url::{Host, Url};

const FOR_HTTPS: &str = "For HTTPS, run 'mship setup'. Or, with Tailscale here and on the phone, \
    stop 'mship serve' and run:\n  mship serve --tailscale";

pub struct AppAddress {
    pub url: Url,
    listening: SocketAddr,
    problem: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    /// The address, or the socket behind it, is this machine's alone.
    Loopback,
    /// TLS is on, but nothing says which name the certificate is for.
    Unnamed,
    PlainHttp,
}

impl AppAddress {
    pub fn of(listening: SocketAddr, settings: &Settings) -> AppAddress {
        let has_tls = settings.tls_cert.is_some();
        let public = settings.public_url.as_ref().map(|url| url.0.clone());
        let url = public.clone().unwrap_or_else(|| own_url(listening, has_tls));
        // Plain HTTP to our own port has no proxy in it.
        let is_direct =
            url.scheme() == "http" && url.port_or_known_default() == Some(listening.port());
        let problem = if has_tls && public.is_none() {
            Some(Problem::Unnamed)
        } else if is_loopback(&url) || (is_direct && listening.ip().is_loopback()) {
            Some(Problem::Loopback)
        } else {
            (url.scheme() == "http").then_some(Problem::PlainHttp)
        };
        AppAddress { url, listening, problem }
    }

    pub fn is_reachable(&self) -> bool {
        matches!(self.problem, None | Some(Problem::PlainHttp))
    }

    pub fn advice(&self) -> Option<String> {
        let (url, port) = (&self.url, self.listening.port());
        let lan = format!("--http 0.0.0.0:{port}");
        Some(match self.problem? {
            Problem::Loopback => format!(
                "A phone cannot reach {url}, which is served to this machine alone.\n{FOR_HTTPS}\n\
                Any other HTTPS proxy works too. Or, on a network that you trust, without push:\n  \
                mship serve {lan} --insecure-listen"
            ),
            Problem::Unnamed => format!(
                "A phone will accept the certificate only under the name that it was made for.\n\
                Stop 'mship serve', and start it with that name added:\n  \
                {lan} --public-url https://NAME:{port}"
            ),
            Problem::PlainHttp => format!(
                "This is plain HTTP, so the network can read your messages, and there is no push:\n\
                browsers allow it only over HTTPS.\n{FOR_HTTPS}"
            ),
        })
    }
}

/// The listener's address. For a wildcard, the machine's own, preferring a private network's.
fn own_url(mut address: SocketAddr, has_tls: bool) -> Url {
    if address.ip().is_unspecified() {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        let own = interfaces.filter(|it| it.is_oper_up()).filter_map(|it| match it.ip() {
            IpAddr::V4(ip) if !ip.is_loopback() && !ip.is_link_local() => Some(ip),
            _ => None,
        });
        address.set_ip(own.min_by_key(|ip| !ip.is_private()).unwrap_or(Ipv4Addr::LOCALHOST).into());
    }
    let scheme = if has_tls { "https" } else { "http" };
    // Made anew, since a URL has no room for an IPv6 scope.
    let address = SocketAddr::new(address.ip(), address.port());
    Url::parse(&format!("{scheme}://{address}/")).expect("a socket address is a valid authority")
}

pub fn is_loopback(url: &Url) -> bool {
    let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
    match url.host() {
        Some(Host::Ipv4(ip)) => is_local(ip.into()),
        Some(Host::Ipv6(ip)) => is_local(ip.into()),
        Some(Host::Domain(name)) => name.rsplit('.').next() == Some("localhost"),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use super::{Problem::*, *};

    #[test]
    fn each_way_of_serving_gets_its_link_and_its_problem() {
        for (listening, public, has_tls, problem) in [
            ("127.0.0.1:80", None, false, Some(Loopback)),
            ("[::1]:47100", None, false, Some(Loopback)),
            ("192.168.1.5:47100", None, false, Some(PlainHttp)),
            ("192.168.1.5:47100", None, true, Some(Unnamed)),
            ("0.0.0.0:47100", Some("https://laptop.example:47100/"), true, None),
            ("0.0.0.0:47100", Some("http://localhost:47100/"), false, Some(Loopback)),
            ("127.0.0.1:47100", Some("https://laptop.example/mship/"), false, None),
            ("127.0.0.1:47100", Some("http://laptop.lan:8080/"), false, Some(PlainHttp)),
            ("127.0.0.1:47100", Some("http://laptop.lan:47100/"), false, Some(Loopback)),
        ] {
            let settings = Settings {
                public_url: public.map(|url| url.parse().unwrap()),
                tls_cert: has_tls.then(|| "cert.pem".into()),
                ..Settings::default()
            };
            let address = AppAddress::of(listening.parse().unwrap(), &settings);
            assert_eq!(address.problem, problem, "{listening} as {public:?}");
            match public {
                Some(url) => assert_eq!(address.url.as_str(), url),
                None => assert_eq!(address.url.socket_addrs(|| None).unwrap(), [address.listening]),
            }
        }
    }
}
