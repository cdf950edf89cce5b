//! AlterUserScramCredentials v0. A user of the settings cannot be altered, and gets `POLICY_VIOLATION`.

use indexmap::IndexMap;
use kafka_protocol::ResponseError::{DuplicateResource, UnsupportedSaslMechanism};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};

use crate::auth::scram::{Credential, Hash};
use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure};

/// A mechanism, with its new credential unless it is to be deleted.
type Alteration<'a> = (i8, Option<&'a ScramCredentialUpsertion>);

pub fn handle(cx: &Context<'_>, request: AlterUserScramCredentialsRequest) -> AlterUserScramCredentialsResponse {
    let deletions = request.deletions.iter().map(|deletion| (&deletion.name, (deletion.mechanism, None)));
    let upsertions = request.upsertions.iter().map(|new| (&new.name, (new.mechanism, Some(new))));
    let mut by_user = IndexMap::<_, Vec<_>>::new();
    for (user, alteration) in deletions.chain(upsertions) {
        by_user.entry(user.as_str()).or_default().push(alteration);
    }
    let results = by_user.into_iter().map(|(user, alterations)| {
        let result = alter(cx, user, &alterations);
        AlterUserScramCredentialsResult::default()
            .with_user(text(user))
            .with_error_code(result.code())
            .with_error_message(result.message())
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn alter(cx: &Context<'_>, user: &str, alterations: &[Alteration<'_>]) -> Result<(), Failure> {
    cx.authorize(Operation::Alter, Resource::Cluster)?;
    let &[(mechanism, new)] = alterations else {
        return Err(Failure::new(DuplicateResource, "A request can alter each user only once."));
    };
    let hash = Hash::ALL.into_iter().find(|&hash| hash as i8 == mechanism);
    let hash = hash.ok_or_else(|| Failure::new(UnsupportedSaslMechanism, "Unknown SCRAM mechanism."))?;
    let new = new.map(|new| Credential::from_salted(hash, &new.salted_password, &new.salt, new.iterations as u32));
    Ok(cx.namespace.alter_credential(user, hash, new)?)
}
