//! What a client is told when it reaches a container through a published port.
//!
//! Such a client cannot use the address that its connection arrives at: that is the container's own, to which
//! the host may have no route. It gives itself away by coming from the container's gateway or from beyond
//! it, while sibling containers are on one of the container's own networks.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::{env, fs};

use parking_lot::RwLock;

use crate::config::HostPort;

const DOCKER_MARKER: &str = "/.dockerenv";
const PODMAN_MARKER: &str = "/run/.containerenv";

/// The longest name that DNS allows.
const HOST_BYTES: usize = 253;

#[derive(Debug, thiserror::Error)]
#[error("the address needs a port above 0, and a host of at most {HOST_BYTES} bytes")]
pub struct Unreachable;

/// By port in the container, where the host has published it.
#[derive(Debug, Default)]
pub struct Published(RwLock<BTreeMap<u16, HostPort>>);

impl Published {
    /// Takes effect at once, on open connections too.
    pub fn set(&self, port: u16, address: HostPort) -> Result<(), Unreachable> {
        if address.port == 0 || address.host.len() > HOST_BYTES {
            return Err(Unreachable);
        }
        self.0.write().insert(port, address);
        Ok(())
    }

    pub fn all(&self) -> BTreeMap<u16, HostPort> {
        self.0.read().clone()
    }

    /// Where a client finds the listener on `port`. `advertise` is that listener's setting.
    pub fn address(&self, arrival: Arrival, port: u16, advertise: Option<&HostPort>) -> HostPort {
        let published = arrival.is_from_outside.then(|| self.0.read().get(&port).cloned()).flatten();
        published.or_else(|| advertise.cloned()).unwrap_or_else(|| {
            let is_forwarded = arrival.is_from_outside && is_behind_a_port_mapping();
            HostPort { host: if is_forwarded { "localhost".to_owned() } else { arrival.local.to_string() }, port }
        })
    }
}

/// How a connection came.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    local: IpAddr,
    is_from_outside: bool,
}

impl Arrival {
    pub fn direct(local: IpAddr) -> Self {
        Self { local: local.to_canonical(), is_from_outside: false }
    }

    pub fn new(local: IpAddr, peer: IpAddr) -> Self {
        let local = local.to_canonical();
        let is_from_outside = match peer.to_canonical() {
            _ if local.is_loopback() => false,
            // Rootless Podman forwards from the container's own address.
            peer if peer == local => Path::new(PODMAN_MARKER).exists(),
            // Read for each connection, since a running container can join a network.
            IpAddr::V4(peer) => fs::read_to_string("/proc/net/route").is_ok_and(|routes| is_outside(&routes, peer)),
            IpAddr::V6(_) => false,
        };
        Self { local, is_from_outside }
    }
}

/// Pods of Kubernetes reach one another directly, across gateways too.
fn is_behind_a_port_mapping() -> bool {
    [DOCKER_MARKER, PODMAN_MARKER].iter().any(|marker| Path::new(marker).exists())
        && env::var_os("KUBERNETES_SERVICE_HOST").is_none()
}

fn is_outside(routes: &str, peer: Ipv4Addr) -> bool {
    let routes: Vec<_> = routes.lines().filter_map(Route::parse).collect();
    let is_gateway = routes.iter().any(|route| route.gateway == peer);
    let is_neighbour = routes.iter().any(|route| route.gateway.is_unspecified() && peer & route.mask == route.network);
    is_gateway || !is_neighbour
}

struct Route {
    network: Ipv4Addr,
    gateway: Ipv4Addr,
    mask: Ipv4Addr,
}

impl Route {
    /// A line of `/proc/net/route`, which prints an address as a number in the machine's byte order.
    fn parse(line: &str) -> Option<Self> {
        let column = |index| {
            let number = u32::from_str_radix(line.split_whitespace().nth(index)?, 16).ok()?;
            Some(Ipv4Addr::from(number.to_ne_bytes()))
        };
        Some(Self { network: column(1)?, gateway: column(2)?, mask: column(7)? })
    }
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    /// A container at 172.17.0.2 that has also joined 10.1.2.0/24.
    const ROUTES: &str = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT
eth0\t00000000\t010011AC\t0003\t0\t0\t0\t00000000\t0\t0\t0
eth0\t000011AC\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0
eth1\t0002010A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0";

    #[test]
    fn only_neighbours_are_inside() {
        let is_outside = |peer: &str| is_outside(ROUTES, peer.parse().unwrap());
        let (gateway, docker_desktop) = ("172.17.0.1", "192.168.65.1");
        assert_eq!([gateway, docker_desktop].map(is_outside), [true; 2]);
        assert_eq!(["172.17.9.3", "10.1.2.3"].map(is_outside), [false; 2]);
    }

    #[test]
    fn a_published_address_is_only_for_those_outside() {
        let (published, setting) = (Published::default(), "broker:1".parse().unwrap());
        published.set(9092, "localhost:32768".parse().unwrap()).unwrap();
        let told = |is_from_outside, port, advertise| {
            published.address(Arrival { local: [172, 17, 0, 2].into(), is_from_outside }, port, advertise).to_string()
        };
        assert_eq!(told(true, 9092, Some(&setting)), "localhost:32768");
        assert_eq!(told(true, 9093, Some(&setting)), "broker:1");
        assert_eq!(told(false, 9092, Some(&setting)), "broker:1");
        assert_eq!(told(false, 9092, None), "172.17.0.2:9092");
    }
}
