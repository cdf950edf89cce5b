//! Reading a namespace's capacity, and changing its units.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::routing::get;
use axum::{Extension, Json, Router};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::{ApiError, App, NoQuery, Scoped};
use crate::capacity::{Limit, PlanError, Step};

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/capacity", get(read).patch(change).put(change).post(change))
}

#[derive(OpenApi)]
#[openapi(paths(read, change))]
pub struct Doc;

#[derive(Default, Serialize, ToSchema)]
struct Capacity {
    tier: String,
    /// Null on tier `unlimited`.
    units: Option<u32>,
    allowed_units: Vec<u32>,
    /// The most units that auto-inflate may reach, if it is on.
    auto_inflate: Option<u32>,
    /// Each hour that has begun, at its peak.
    unit_hours: u64,
    /// Each limit's value, as `--limit` takes it.
    limits: BTreeMap<&'static str, String>,
    /// How full each limit is that has a level, from 0 to 1.
    usage: BTreeMap<&'static str, f64>,
    /// The latest changes of units, oldest first.
    steps: Vec<Step>,
}

/// What is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CapacityChange {
    units: Option<u32>,
    /// The most units that auto-inflate may reach; `null` turns it off.
    #[serde(default, alias = "auto-inflate", with = "serde_with::rust::double_option")]
    #[schema(value_type = Option<u32>)]
    auto_inflate: Option<Option<u32>>,
}

/// Read the tier, the units and their history, and the use of each limit
#[utoipa::path(get, path = "/capacity", operation_id = "read_capacity",
    responses((status = OK, body = Capacity)))]
async fn read(Extension(namespace): Scoped, _: NoQuery) -> Json<Capacity> {
    let plan = &namespace.plan;
    let metered = namespace.with_gate(|gate, now| Capacity {
        units: Some(gate.units()),
        allowed_units: plan.allowed_units(),
        auto_inflate: gate.auto_inflate(),
        unit_hours: gate.unit_hours(now),
        steps: gate.steps().0.iter().cloned().collect(),
        ..Capacity::default()
    });
    Json(Capacity {
        tier: plan.tier.to_string(),
        limits: Limit::ALL.iter().map(|&limit| (limit.name(), limit.measure().show(plan.allowance(limit)))).collect(),
        usage: namespace.usage().into_iter().map(|usage| (usage.limit.name(), usage.ratio)).collect(),
        ..metered.unwrap_or_default()
    })
}

/// Change the units or auto-inflate, with effect at once; PUT and POST do the same
#[utoipa::path(patch, path = "/capacity", operation_id = "change_capacity", request_body = CapacityChange,
    responses((status = OK, body = Capacity)))]
async fn change(
    namespace: Scoped,
    _: NoQuery,
    Json(CapacityChange { units, auto_inflate }): Json<CapacityChange>,
) -> Result<Json<Capacity>, ApiError> {
    let scaled = namespace.with_gate(|gate, now| {
        gate.scale(now, units, auto_inflate.unwrap_or(gate.auto_inflate()), "set over the control API")
    });
    scaled.unwrap_or(Err(PlanError::NoUnits)).map_err(ApiError::invalid)?;
    Ok(read(namespace, NoQuery).await)
}
