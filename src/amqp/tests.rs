//! A connection to a namespace with `--fsync` on a simulated disk, which nothing flushes in the background.

use std::sync::Arc;

use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Performative;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

use super::frame::{self, Delivery, Inbox, Outbox, Stream};
use crate::config::NamespaceSettings;
use crate::event::value::Put::{self, Bool, Null, String as Text, Uint};
use crate::event::value::{Value, put_descriptor, put_list};
use crate::event::{Address, Draft};
use crate::fault::Fault;
use crate::log::simulated::{Call, Simulated};
use crate::log::{DataDir, FileCache};
use crate::namespace::{DEFAULT_NAME, Disk, Namespace, Namespaces};

const SENDER: u32 = 0;
const RECEIVER: u32 = 1;
const REJECTED: Option<&str> = Some("amqp:internal-error");

struct Client {
    namespace: Arc<Namespace>,
    system: Simulated,
    inbox: Inbox,
    outbox: Outbox,
    _root: TempDir,
}

fn described(code: u8, fields: &[Put<'_>]) -> Vec<u8> {
    let mut out = Vec::new();
    put_descriptor(&mut out, code);
    put_list(&mut out, fields.iter().copied());
    out
}

impl Client {
    /// With a sender and a receiver, which has no credit, on the hub's only partition.
    async fn connect() -> Self {
        let (_root, system) = (TempDir::new().unwrap(), Simulated::new(0));
        let (dir, files) = (Arc::new(DataDir::open(_root.path()).unwrap()), FileCache::on(system.clone(), 8));
        let settings = NamespaceSettings { topic: Some(vec!["hub".parse().unwrap()]), ..NamespaceSettings::default() };
        let namespace =
            Namespace::open(DEFAULT_NAME, &settings, Disk { dir, files, fsync: true, serves_arrivals: true }).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let namespaces = Arc::new(Namespaces::new(namespace.clone()));
        tokio::spawn(super::serve(listener.accept().await.unwrap().0, namespaces, None));

        let (inbox, outbox) = frame::split(Stream::Left(stream));
        let mut client = Self { namespace, system, inbox, outbox, _root };
        client.outbox.push_protocol_header(b"AMQP\x00\x01\x00\x00");
        client.push(0x10, &[Text("container")]);
        client.push(0x11, &[Null, Uint(0), Uint(99), Uint(99)]);
        let ends =
            [described(0x28, &[Text("hub/ConsumerGroups/$Default/Partitions/0")]), described(0x29, &[Text("hub")])];
        let [source, target] = ends.each_ref().map(|end| Put::Encoded(Value::whole(end).unwrap()));
        for handle in [SENDER, RECEIVER] {
            client.push(0x12, &[Text("link"), Uint(handle), Bool(handle == RECEIVER), Null, Null, source, target]);
        }
        client.outbox.send().await.unwrap();
        client.inbox.protocol_header().await.unwrap();
        while !matches!(client.next().await, Performative::Attach(attach) if attach.handle.0 == RECEIVER) {}
        client
    }

    fn push(&mut self, code: u8, fields: &[Put<'_>]) {
        self.outbox.push(0, &serde_amqp::from_slice::<Performative>(&described(code, fields)).unwrap());
    }

    fn push_event(&mut self, id: u32) {
        let delivery = Delivery { handle: SENDER, id, is_settled: false };
        self.outbox.push_transfer(0, delivery, &mut &b"\x00\x53\x75\xa0\x01x"[..]);
    }

    fn grant_credit(&mut self) {
        self.push(0x13, &[Uint(0), Uint(99), Uint(0), Uint(99), Uint(RECEIVER), Uint(0), Uint(99)]);
    }

    async fn next(&mut self) -> Performative {
        self.outbox.send().await.unwrap();
        loop {
            match self.inbox.next_frame().unwrap() {
                Some(frame) => return frame.performative,
                None => self.inbox.receive().await.unwrap(),
            }
        }
    }

    async fn assert_outcome(&mut self, id: u32, condition: Option<&str>) {
        let Performative::Disposition(disposition) = self.next().await else { panic!("expected a disposition") };
        let refusal = match disposition.state.unwrap() {
            DeliveryState::Accepted(_) => None,
            DeliveryState::Rejected(rejected) => Some(serde_amqp::to_vec(&rejected.error.unwrap().condition).unwrap()),
            other => panic!("{other:?}"),
        };
        let found = refusal.as_deref().map(|symbol| Value::whole(symbol).unwrap().text().unwrap());
        assert_eq!((disposition.first, found), (id, condition));
    }
}

#[tokio::test]
async fn a_receiver_gets_no_event_before_the_disk_has_it() {
    let mut client = Client::connect().await;
    let hub = Address::parse("hub").unwrap();
    let mut publication = client.namespace.publication(&hub).unwrap();
    publication.push(Draft::default().finish(None, b"unflushed")).unwrap();
    client.namespace.send(publication).unwrap();
    client.grant_credit();
    assert!(matches!(client.next().await, Performative::Transfer(_)));
    assert!(client.namespace.durability().is_none());
}

#[tokio::test]
async fn sends_whose_flush_fails_are_rejected_and_the_connection_goes_on() {
    let mut client = Client::connect().await;
    client.system.fail(|call, _| call == Call::Sync);
    (0..2).for_each(|id| client.push_event(id));
    client.assert_outcome(0, REJECTED).await;
    client.assert_outcome(1, REJECTED).await;
    client.push_event(2);
    client.assert_outcome(2, REJECTED).await;
    client.grant_credit();
    for _stored in 0..2 {
        assert!(matches!(client.next().await, Performative::Transfer(_)));
    }

    client.system.heal();
    client.namespace.durability().unwrap().await.unwrap();
    client.push_event(3);
    client.assert_outcome(3, None).await;
    assert!(client.namespace.durability().is_none());
}

#[tokio::test]
async fn a_delayed_send_whose_flush_failed_meanwhile_is_rejected() {
    let mut client = Client::connect().await;
    client.namespace.add_fault(Fault::delay(std::time::Duration::from_secs(3600))).unwrap();
    client.system.fail(|call, _| call == Call::Sync);
    client.grant_credit();
    client.push_event(0);
    assert!(matches!(client.next().await, Performative::Transfer(_)));
    client.namespace.clear_faults();
    client.assert_outcome(0, REJECTED).await;
}
