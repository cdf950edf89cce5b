//! A consumer group whose members are processes (`src/bin/member.rs`), so that they can really crash.
//!
//! All members write their events to one pipe, which puts them in one order. As it reads them, [`Group`] checks that
//! no partition ever has two owners and that records come only from a partition's owner.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde::{Deserialize, Serialize};

use crate::clients::Settings;
use crate::process::Process;
use crate::wait::{eventually, until};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Event {
    /// Partitions gained, in ascending order.
    Assigned(Vec<i32>),
    Revoked(Vec<i32>),
    Received {
        partition: i32,
        key: String,
        value: String,
    },
    Failed(String),
    Ended,
}

impl Event {
    /// Writes one line in one call, which a pipe keeps whole.
    pub fn report(&self, member: &str, mut pipe: impl Write) {
        let line = serde_json::to_string(&(member, self)).expect("events are plain data") + "\n";
        pipe.write_all(line.as_bytes()).expect("report an event");
    }
}

pub struct Group {
    program: &'static str,
    arguments: Vec<String>,
    members: BTreeMap<String, Process>,
    pipe: PipeWriter,
    lines: Receiver<String>,
    owners: BTreeMap<i32, String>,
    history: Vec<(String, Event)>,
}

impl Group {
    /// `program` is `env!("CARGO_BIN_EXE_member")`, which only a test can name. `settings` apply to every member, and
    /// must include `group.id`.
    pub fn new(program: &'static str, broker: SocketAddr, topic: &str, settings: Settings) -> Self {
        let (reader, pipe) = io::pipe().expect("make a pipe");
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let arguments = [broker.to_string(), topic.to_owned()].into_iter().chain(assignments(settings)).collect();
        Self { program, arguments, members: BTreeMap::new(), pipe, lines, owners: BTreeMap::new(), history: Vec::new() }
    }

    /// Starts a member, whose name is also its client id.
    pub fn join(&mut self, name: &str, settings: Settings) {
        let mut command = Command::new(self.program);
        command.arg(name).args(&self.arguments).args(assignments(settings));
        command.stdin(Stdio::piped()).stdout(self.pipe.try_clone().expect("share the pipe"));
        self.members.insert(name.to_owned(), Process(command.spawn().expect("run a member")));
    }

    /// Has a member close its consumer and exit.
    pub fn close(&mut self, name: &str) {
        let mut member = self.members.remove(name).expect("a running member");
        drop(member.0.stdin.take());
        let status = eventually("the member to exit", || member.0.try_wait().expect("poll the member"));
        assert!(status.success(), "{name} ended with {status}");
        Event::Ended.report(name, &self.pipe);
    }

    /// `kill -9`.
    pub fn crash(&mut self, name: &str) {
        drop(self.members.remove(name).expect("a running member"));
        Event::Ended.report(name, &self.pipe);
    }

    /// How many members are running.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// Waits until the running members own all of `partitions` between them, as evenly as can be.
    #[track_caller]
    pub fn settle(&mut self, partitions: usize) {
        let fair = partitions / self.members.len()..=partitions.div_ceil(self.members.len());
        until("the group to share its partitions evenly", || {
            self.history();
            let shares: Vec<usize> = self.members.keys().map(|name| self.owned_by(name).len()).collect();
            shares.iter().sum::<usize>() == partitions && shares.iter().all(|share| fair.contains(share))
        });
    }

    /// A member's partitions, as of the last look at the [`history`](Self::history).
    pub fn owned_by(&self, name: &str) -> Vec<i32> {
        self.owners.iter().filter(|(_, owner)| *owner == name).map(|(partition, _)| *partition).collect()
    }

    /// Every event so far, with the name of its member.
    pub fn history(&mut self) -> &[(String, Event)] {
        while let Ok(line) = self.lines.try_recv() {
            let (member, event): (String, Event) = serde_json::from_str(&line).expect("an event");
            self.track_owners(&member, &event);
            self.history.push((member, event));
        }
        &self.history
    }

    fn track_owners(&mut self, member: &String, event: &Event) {
        match event {
            Event::Assigned(partitions) => {
                for partition in partitions {
                    let previous = self.owners.insert(*partition, member.clone());
                    assert_eq!(previous, None, "{member} was given partition {partition}, which had an owner");
                }
            }
            Event::Revoked(partitions) => {
                self.owners.retain(|partition, owner| owner != member || !partitions.contains(partition));
            }
            Event::Received { partition, .. } => {
                assert_eq!(self.owners.get(partition), Some(member), "who may read partition {partition}");
            }
            Event::Ended => self.owners.retain(|_, owner| owner != member),
            Event::Failed(_) => {}
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if thread::panicking() {
            for (member, event) in self.history.iter().filter(|(_, event)| !matches!(event, Event::Received { .. })) {
                eprintln!("{member}: {event:?}");
            }
            self.lines
                .try_iter()
                .filter(|line| !line.contains("Received"))
                .for_each(|line| eprintln!("unread: {line}"));
        }
    }
}

fn assignments(settings: Settings) -> impl Iterator<Item = String> {
    settings.iter().map(|(key, value)| format!("{key}={value}"))
}
