//! The `penstock` command: reads the settings, serves until a signal, and says what went wrong.

use std::env;
use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{NamespaceSettings, Settings};
use crate::one_line::OneLine;
use crate::planner::{PlanCommand, SimulateCommand};
use crate::server::{self, Server};

/// A small Kafka broker for tests that runs out of capacity where Azure Event Hubs would.
///
/// Each flag is also a PENSTOCK_* variable and a key of the TOML file; a flag wins over a variable,
/// and a variable over the file.
#[derive(Parser)]
#[command(name = "penstock", version, args_conflicts_with_subcommands = true)]
struct Cli {
    /// A TOML file of settings, or the Config.json of Microsoft's Event Hubs emulator
    #[arg(long, env = "PENSTOCK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,

    #[command(subcommand)]
    tool: Option<Tool>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Tool {
    /// Replay a load through the server's own capacity gate and autoscale, without waiting
    #[command(mut_args = hide_unless_simulated)]
    Simulate {
        #[command(flatten)]
        command: SimulateCommand,

        /// A TOML file of settings, as the server takes it
        #[arg(long, env = "PENSTOCK_CONFIG", value_name = "FILE", help_heading = None)]
        config: Option<PathBuf>,

        #[command(flatten)]
        namespace: Box<NamespaceSettings>,
    },
    /// Work out the units and partitions that a load needs on each tier
    Plan(PlanCommand),
}

/// All of a namespace's flags are taken, so that a server's can be reused as they are, but few have any effect.
fn hide_unless_simulated(flag: Arg) -> Arg {
    let simulated =
        ["config", "tier", "units", "auto_inflate", "limit", "autoscale", "autoscale_parameters", "autoscale_lag"];
    let is_hidden = flag.get_env().is_some() && !simulated.contains(&flag.get_id().as_str());
    flag.hide(is_hidden)
}

pub fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(|| OneLine(io::stderr()))
        .with_target(false)
        .log_internal_errors(false)
        .init();
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch() -> Result<(), Box<dyn Error>> {
    let matches = Cli::command().get_matches();
    let Cli { config, settings, tool } = Cli::from_arg_matches(&matches)?;
    match tool {
        None => run(&server_settings(settings, config, &matches)?),
        Some(Tool::Plan(command)) => command.run(),
        Some(Tool::Simulate { command, config, namespace }) => {
            let settings = Settings { namespace: *namespace, ..Settings::default() };
            command.run(&config.iter().try_fold(settings, |settings, path| settings.over_file(path))?.namespace)
        }
    }
}

fn server_settings(
    mut settings: Settings,
    config: Option<PathBuf>,
    matches: &ArgMatches,
) -> Result<Settings, Box<dyn Error>> {
    // The two are one choice, so a flag for either overrides a variable for the other.
    match ["data_dir", "ephemeral"].map(|id| matches.value_source(id) == Some(ValueSource::CommandLine)) {
        [true, false] => settings.server.ephemeral = None,
        [false, true] if settings.server.ephemeral == Some(true) => settings.server.data_dir = None,
        _ => {}
    }
    if let Some(path) = config {
        settings = settings.over_file(&path)?;
    }
    let variables = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Ok(settings.over_kafka_variables(variables)?)
}

fn run(settings: &Settings) -> Result<(), Box<dyn Error>> {
    server::reserve_descriptors();
    server::tune_glibc(&settings.server);
    server::runtime(&settings.server)?.block_on(async {
        let signalled = stop_signal()?;
        let server = Server::start(settings)?;
        let amqp = [("amqp", server.amqp_address()), ("amqps", server.amqps_address())];
        let amqp = amqp.into_iter().filter_map(|(name, address)| Some(format!(" {name}={}", address?)));
        let others = server.listeners().skip(1).map(|(name, address)| format!(" listener.{name}={address}"));
        let (kafka, http, others) =
            (server.kafka_address(), server.http_address(), amqp.chain(others).collect::<String>());
        // Nobody may be reading, which is no reason to stop.
        let _ = writeln!(io::stdout(), "penstock ready kafka={kafka} http={http}{others}");
        if server.amqp_address().is_some() {
            // The Testcontainers modules for Microsoft's emulator wait for these words.
            tracing::info!("Emulator Service is Successfully Up!");
        }
        signalled.await;
        server.stop().await.map_err(|error| format!("the last flush failed: {error}").into())
    })
}

/// Listens from the call on, so that a signal just after the ready line is not missed.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Unless it is handled, a file that reaches `ulimit -f` ends the process instead of failing the write.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
