//! Azure Monitor's autoscale: reading a setting from the files that Azure takes, and running it.
//! The server and `penstock simulate` drive the same [`Engine`].

mod advice;
mod decision;
mod engine;
mod judge;
mod metric;
mod notice;
mod read;
mod schedule;
mod setting;
mod template;

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use advice::{Advice, advise};
pub use decision::{Decision, Outcome};
pub use engine::{Engine, Pace, timestamp};
pub use metric::{Metric, Source};
pub use notice::Notice;
pub use schedule::time_zone;
pub use setting::{Recipient, Setting};

use crate::capacity::Plan;
use crate::config::{NamespaceSettings, Tier};
use crate::limits::TEMPLATE_BYTES;
use template::Value;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the autoscale setting in {origin}: {cause}")]
pub struct SettingError {
    origin: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is larger than {TEMPLATE_BYTES} bytes")]
    TooLarge,
    #[error("it is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it is Bicep; compile it with `az bicep build`")]
    Bicep,
    #[error(transparent)]
    Invalid(#[from] template::Invalid),
    #[error("tier {0} has no units to scale; give --tier, such as servicebus-premium or standard")]
    NoUnits(Tier),
}

/// A setting as the user gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Given {
    pub document: Document,
    pub parameters: Option<Document>,
}

impl Given {
    /// Reads the files that the settings name, if they name any.
    pub fn read(settings: &NamespaceSettings) -> Result<Option<Self>, SettingError> {
        let Some(path) = &settings.autoscale else { return Ok(None) };
        let parameters = settings.autoscale_parameters.as_deref().map(Document::read).transpose()?;
        Ok(Some(Self { document: Document::read(path)?, parameters }))
    }

    pub fn setting_for(&self, plan: &Plan) -> Result<Setting, SettingError> {
        let setting = self.document.setting(self.parameters.as_ref())?;
        let has_units = !plan.is_unlimited() && plan.allowed_units().len() > 1;
        if has_units { Ok(setting) } else { Err(self.document.error(Cause::NoUnits(plan.tier))) }
    }
}

/// JSON as the user gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    /// What errors call it.
    pub origin: String,
    pub text: String,
}

impl Document {
    fn read(path: &Path) -> Result<Self, SettingError> {
        let read = || {
            if path.extension().is_some_and(|extension| extension == "bicep") {
                return Err(Cause::Bicep);
            }
            let text = io::read_to_string(crate::text::open(path)?.take(TEMPLATE_BYTES as u64 + 1))?;
            if text.len() > TEMPLATE_BYTES { Err(Cause::TooLarge) } else { Ok(text) }
        };
        let origin = path.display().to_string();
        Ok(Self { text: read().map_err(|cause| SettingError { origin: origin.clone(), cause })?, origin })
    }

    /// The setting in this document, with `parameters` for its expressions.
    fn setting(&self, parameters: Option<&Self>) -> Result<Setting, SettingError> {
        let (document, parameters) = (self.parse()?, parameters.map_or(Ok(Value::Null), Self::parse)?);
        let found = template::find_setting(&document, &parameters);
        found.and_then(|found| read::setting(&found.node())).map_err(|invalid| self.error(invalid))
    }

    fn parse(&self) -> Result<Value, SettingError> {
        template::parse(&self.text).map_err(|error| self.error(error))
    }

    fn error(&self, cause: impl Into<Cause>) -> SettingError {
        SettingError { origin: self.origin.clone(), cause: cause.into() }
    }
}

#[cfg(test)]
mod tests;
