//! Listing, making and removing namespaces.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::{ApiError, App, NoInput, NoQuery, Scoped};
use crate::config::{NamespaceName, NamespaceSpec};
use crate::namespace::Namespace;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/namespaces", get(list).post(create)).route("/namespaces/{name}", get(read).delete(remove))
}

#[derive(OpenApi)]
#[openapi(paths(list, create, read, remove))]
pub struct Doc;

#[derive(Serialize, ToSchema)]
struct NamespaceSummary {
    name: String,
    tier: String,
    /// Null on tier `unlimited`.
    units: Option<u32>,
    /// Its own Kafka port, as `HOST:PORT`.
    kafka: Option<String>,
}

/// The body of `POST /namespaces`, for the document only: it is read as the TOML file's tables are.
struct NewNamespace;

impl ToSchema for NewNamespace {}

impl PartialSchema for NewNamespace {
    fn schema() -> RefOr<Schema> {
        let any =
            |help| ObjectBuilder::new().schema_type(utoipa::openapi::schema::SchemaType::AnyValue).description(help);
        let name =
            ObjectBuilder::new().property("name", ObjectBuilder::new().schema_type(Type::String)).required("name");
        let keys = NamespaceSpec::request_keys().into_iter();
        keys.fold(name, |object, (key, help)| object.property(key.replace('-', "_"), any(help))).into()
    }
}

fn summary(app: &App, namespace: &Namespace) -> NamespaceSummary {
    NamespaceSummary {
        name: namespace.name.clone(),
        tier: namespace.plan.tier.to_string(),
        units: namespace.reading().map(|reading| reading.units),
        kafka: app.host.broker_addresses(&namespace.name).first().map(|address| address.to_string()),
    }
}

/// List the namespaces
#[utoipa::path(get, path = "/namespaces", operation_id = "list_namespaces",
    responses((status = OK, body = Vec<NamespaceSummary>)))]
async fn list(State(app): State<Arc<App>>, _: NoQuery) -> Json<Vec<NamespaceSummary>> {
    Json(app.namespaces.all().iter().map(|namespace| summary(&app, namespace)).collect())
}

/// Make a namespace, which lasts across restarts
#[utoipa::path(post, path = "/namespaces", operation_id = "create_namespace", request_body = NewNamespace,
    responses((status = CREATED, body = NamespaceSummary)))]
async fn create(
    State(app): State<Arc<App>>,
    _: NoQuery,
    Json(mut fields): Json<Map<String, Value>>,
) -> Result<(StatusCode, Json<NamespaceSummary>), ApiError> {
    let name = fields.remove("name").unwrap_or_default().as_str().unwrap_or_default().parse::<NamespaceName>();
    let name = name.map_err(|cause| ApiError::invalid(format_args!("name: {cause}")))?;
    let spec = NamespaceSpec::from_request(fields).map_err(ApiError::invalid)?;
    let namespace = app.host.clone().add(name, spec).await??;
    Ok((StatusCode::CREATED, Json(summary(&app, &namespace))))
}

/// Describe a namespace
#[utoipa::path(get, path = "/namespaces/{name}", operation_id = "read_namespace", params(("name" = String, Path)),
    responses((status = OK, body = NamespaceSummary)))]
async fn read(State(app): State<Arc<App>>, Extension(namespace): Scoped, _: NoQuery) -> Json<NamespaceSummary> {
    Json(summary(&app, &namespace))
}

/// Remove a namespace, with its connections, its port and all its data
#[utoipa::path(delete, path = "/namespaces/{name}", operation_id = "remove_namespace", params(("name" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn remove(State(app): State<Arc<App>>, Extension(namespace): Scoped, _: NoInput) -> Result<StatusCode, ApiError> {
    app.host.clone().remove(namespace).await??;
    Ok(StatusCode::NO_CONTENT)
}
