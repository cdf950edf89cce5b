//! DescribeUserScramCredentials v0. A user of the settings is shown with both mechanisms.

use itertools::Itertools;
use kafka_protocol::ResponseError::{DuplicateResource, ResourceNotFound};
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, require};

pub fn handle(cx: &Context<'_>, request: DescribeUserScramCredentialsRequest) -> DescribeUserScramCredentialsResponse {
    let (allowed, users) = (cx.authorize(Operation::Describe, Resource::Cluster), cx.namespace.users());
    let mut names = request.users.iter().flatten().map(|user| user.name.to_string()).collect_vec();
    if names.is_empty() && allowed.is_ok() {
        names = users.names();
    }
    let mentions = names.iter().counts();
    let results = names.iter().unique().map(|name| {
        let credentials = users.describe(name);
        let result = allowed
            .clone()
            .and(require(mentions[name] == 1, DuplicateResource, "The request names this user twice."))
            .and(require(!credentials.is_empty(), ResourceNotFound, "This user has no credential."));
        let infos = credentials.into_iter().filter(|_| result.is_ok()).map(|(hash, iterations)| {
            CredentialInfo::default().with_mechanism(hash as i8).with_iterations(iterations as i32)
        });
        DescribeUserScramCredentialsResult::default()
            .with_user(text(name))
            .with_error_code(result.code())
            .with_error_message(result.message())
            .with_credential_infos(infos.collect())
    });
    DescribeUserScramCredentialsResponse::default()
        .with_error_code(allowed.code())
        .with_error_message(allowed.message())
        .with_results(results.collect())
}
