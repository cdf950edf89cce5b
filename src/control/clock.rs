//! Reading, pausing and advancing a namespace's clock.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ControlError, Outcome};
use crate::limits::CLOCK_STEP;
use crate::namespace::Namespace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct ClockReading {
    pub unix_ms: i64,
    pub paused: bool,
}

pub fn read(namespace: &Namespace) -> ClockReading {
    ClockReading { unix_ms: namespace.clock.now().unix_ms, paused: namespace.clock.is_paused() }
}

pub fn pause(namespace: &Namespace) -> ClockReading {
    namespace.clock.pause();
    read(namespace)
}

pub fn resume(namespace: &Namespace) -> ClockReading {
    namespace.clock.resume();
    read(namespace)
}

pub async fn advance(namespace: Arc<Namespace>, step: Duration) -> Outcome<ClockReading> {
    if step > CLOCK_STEP {
        return Err(ControlError::invalid("ms", format_args!("expected 0 to {}", CLOCK_STEP.as_millis())));
    }
    namespace.advance_clock(step).await;
    Ok(read(&namespace))
}
