//! The broker that is measured: one that is running, one that a command starts, or Penstock.

use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use clap::Args;
use proto_tests::Broker;
use proto_tests::process::{Process, cpu_time};
use proto_tests::wait::until;
use proto_tests::wire::Connection;
use tempfile::TempDir;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// A running broker to measure.
    #[arg(long, value_name = "HOST:PORT", value_parser = resolve, group = "other")]
    address: Option<SocketAddr>,
    /// Its process, for CPU time and memory.
    #[arg(long, requires = "address")]
    pid: Option<u32>,
    /// Speak TLS to the broker, and trust this PEM certificate. The real clients do not.
    #[arg(long, value_name = "FILE", requires = "other")]
    ca: Option<PathBuf>,
    /// A command that becomes a broker on 127.0.0.1, run anew for each size. `{port}` stands for its port and `{dir}`
    /// for an empty directory. Without this or an address, Penstock is measured.
    #[arg(last = true, group = "other")]
    command: Vec<String>,
}

impl Options {
    pub fn is_penstock(&self) -> bool {
        self.address.is_none() && self.command.is_empty()
    }
}

fn resolve(address: &str) -> io::Result<SocketAddr> {
    address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into())
}

pub struct Subject {
    pub address: SocketAddr,
    pub pid: Option<u32>,
    ca: Option<PathBuf>,
    /// Ends a broker that we started, when it is dropped.
    owner: Option<Box<dyn Sync>>,
}

impl Subject {
    pub fn start(options: &Options, penstock_flags: &[&str]) -> Self {
        let ca = options.ca.clone();
        if let Some(address) = options.address {
            return Self { address, pid: options.pid, ca, owner: None };
        }
        let Some((program, arguments)) = options.command.split_first() else {
            let broker = Broker::with(penstock_flags);
            let ca = penstock_flags.contains(&"SSL").then(|| broker.data_dir().join("tls/ca.pem"));
            return Self {
                address: broker.kafka_address(),
                pid: Some(broker.pid()),
                ca,
                owner: Some(Box::new(broker)),
            };
        };

        let address = TcpListener::bind("127.0.0.1:0").and_then(|probe| probe.local_addr()).expect("a free port");
        let dir = TempDir::with_prefix("penstock-bench-").expect("make a scratch directory");
        let fill_in = |argument: &String| {
            argument.replace("{port}", &address.port().to_string()).replace("{dir}", &dir.path().to_string_lossy())
        };
        let child = Command::new(program).args(arguments.iter().map(fill_in)).stdout(Stdio::null()).spawn();
        let mut process = Process(child.expect("run the broker's command"));
        until("the broker to listen", || {
            assert_eq!(process.0.try_wait().expect("poll the broker"), None, "the broker's command ended");
            TcpStream::connect(address).is_ok()
        });
        Self { address, pid: Some(process.0.id()), ca, owner: Some(Box::new((process, dir))) }
    }

    pub fn connect(&self) -> Connection {
        match &self.ca {
            Some(ca) => Connection::open_tls(self.address, ca),
            None => Connection::open(self.address),
        }
    }

    /// Exact until some of the broker's threads have ended, whose time Linux gives only in ticks.
    pub fn cpu_time(&self) -> Option<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let status = fs::read_to_string(format!("/proc/{}/stat", self.pid?)).ok()?;
        // User and system time are the 12th and 13th fields after the program's name.
        let fields = status.rsplit_once(") ")?.1.split(' ');
        let ticks: u32 = fields.skip(11).take(2).flat_map(str::parse::<u32>).sum();
        Some(cpu_time(self.pid?).max(TICK * ticks))
    }

    pub fn outlives_us(&self) -> bool {
        self.owner.is_none()
    }
}
