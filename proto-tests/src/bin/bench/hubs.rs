//! What Event Hubs' own endpoints cost the broker, for 100-byte events in batches on tier `unlimited`.

use clap::Args;
use proto_tests::Broker;
use proto_tests::amqp::{self, Amqp, BATCH_FORMAT};
use serde_json::json;

const BODY: [u8; 100] = [b'x'; 100];
const BATCHES_IN_FLIGHT: usize = 8;

#[derive(Args)]
pub struct Options {
    /// Batches to send each way.
    #[arg(long, default_value_t = 10_000)]
    batches: usize,
    /// Events in a batch, and the receiver's link credit.
    #[arg(long, default_value_t = 300)]
    batch_size: usize,
}

pub fn run(&Options { batches, batch_size }: &Options) -> bool {
    let broker = Broker::with(&[&amqp::FLAG[..], &["--topic", "hub"]].concat());
    let (mut amqp, http, events) = (Amqp::to(&broker), broker.http(), batches * batch_size);
    println!("{:<14}{:>26}{:>10}", "path", "events/s of broker CPU", "goal");
    let measure = |path: &str, goal: f64, work: &mut dyn FnMut()| {
        let start = broker.cpu_time();
        work();
        let rate = events as f64 / (broker.cpu_time() - start).as_secs_f64();
        println!("{path:<14}{rate:>26.0}{goal:>10}");
        rate >= goal
    };

    let (sender, batch) =
        (amqp.sender("hub").expect("a link"), amqp::encode(vec![amqp::event(&BODY); batch_size], None));
    let sends = measure("AMQP send", 500_000.0, &mut || {
        for turn in 0..batches + BATCHES_IN_FLIGHT {
            if turn < batches {
                amqp.start_send(sender, BATCH_FORMAT, &batch);
            }
            if turn >= BATCHES_IN_FLIGHT {
                amqp.outcome().expect("an accepted batch");
            }
        }
    });

    let receiver = amqp.receiver("hub/ConsumerGroups/$Default/Partitions/0", None, None).expect("a link");
    let receives = measure("AMQP receive", 200_000.0, &mut || {
        for _ in 0..batches {
            amqp.grant(receiver, batch_size as u32);
            (0..batch_size).for_each(|_| drop(amqp.next_encoded()));
        }
    });

    let batch = json!(vec![json!({ "Body": String::from_utf8_lossy(&BODY) }); batch_size]).to_string();
    let media = "application/vnd.microsoft.servicebus.json";
    let posts = measure("HTTP send", 500_000.0, &mut || {
        (0..batches).for_each(|_| assert_eq!(http.post_bytes("/hub/messages", media, batch.as_bytes()).status, 201));
    });
    sends && receives && posts
}
