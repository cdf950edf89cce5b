//! The control API's OpenAPI document. It is put together when it is asked for, so the start pays nothing.

use axum::Json;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, PathItem, Ref, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::error::Problem;
use super::{autoscale, brokers, capacity, clock, faults, groups, hubs, namespaces, published, records, reset, topics};

#[derive(OpenApi)]
#[openapi(
    info(title = "Penstock control API", description = "A path without a namespace means the default one."),
    servers((url = "/api/v1")),
    components(schemas(Problem)),
    security((), ("basic" = []))
)]
struct Doc;

pub async fn document() -> Json<utoipa::openapi::OpenApi> {
    let mut document = Doc::openapi();
    for of_each_namespace in [
        autoscale::Doc::openapi(),
        brokers::Doc::openapi(),
        capacity::Doc::openapi(),
        faults::Doc::openapi(),
        clock::Doc::openapi(),
        hubs::Doc::openapi(),
        groups::Doc::openapi(),
        records::Doc::openapi(),
        reset::Doc::openapi(),
        topics::Doc::openapi(),
    ] {
        document.merge(of_each_namespace);
    }
    let paths = &mut document.paths.paths;
    paths.extend(paths.clone().into_iter().map(|(path, item)| (format!("/namespaces/{{name}}{path}"), named(item))));
    document.merge(namespaces::Doc::openapi());
    document.merge(published::Doc::openapi());

    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal =
        ResponseBuilder::new().description("Refused; nothing has changed").content("application/json", problem);
    let refusal = refusal.build();
    for operation in document.paths.paths.values_mut().flat_map(operations) {
        operation.responses.responses.insert("4XX".to_owned(), refusal.clone().into());
    }
    let basic = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    document.components.get_or_insert_default().add_security_scheme("basic", basic);
    Json(document)
}

/// The same operations, on the namespace that the path names.
fn named(mut item: PathItem) -> PathItem {
    let name = ParameterBuilder::new().name("name").parameter_in(ParameterIn::Path).required(Required::True);
    item.parameters.get_or_insert_default().push(name.schema(Some(String::schema())).build().into());
    operations(&mut item).flat_map(|operation| &mut operation.operation_id).for_each(|id| id.push_str("_in_namespace"));
    item
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = &mut Operation> {
    [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
}
