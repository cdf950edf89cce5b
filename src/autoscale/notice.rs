//! What a scale action's recipients are told.

use serde_json::{Value, json};

use super::decision::Decision;
use super::setting::Setting;

pub struct Notice<'a> {
    pub setting: &'a Setting,
    pub decision: &'a Decision,
    /// Stands in for what the setting does not say of its target.
    pub namespace: &'a str,
}

impl Notice<'_> {
    /// Azure's payload.
    pub fn webhook_body(&self, properties: &Value) -> Value {
        let (name, resource_id) = (&self.setting.name, self.setting.target.as_deref().unwrap_or_default());
        let (subscription, group) = (self.after("subscriptions", 1), self.after("resourceGroups", 1));
        let owner = format!("/subscriptions/{subscription}/resourceGroups/{group}");
        let kind = format!("{}/{}", self.after("providers", 1), self.after("providers", 2)).to_lowercase();
        json!({
            "version": "1.0",
            "status": "Activated",
            "operation": self.operation(),
            "context": {
                "timestamp": format!("{:.7}", self.decision.time),
                "id": format!("{owner}/providers/microsoft.insights/autoscalesettings/{name}"),
                "name": name,
                "details": self.details(),
                "subscriptionId": subscription,
                "resourceGroupName": group,
                "resourceName": self.resource_name(),
                "resourceType": kind.trim_matches('/'),
                "resourceId": resource_id,
                "portalLink": format!("https://portal.azure.com/#resource{resource_id}"),
                "resourceRegion": self.setting.region.as_deref().unwrap_or_default(),
                "oldCapacity": self.decision.from.to_string(),
                "newCapacity": self.decision.to.to_string(),
            },
            "properties": properties,
        })
    }

    pub fn mail_subject(&self) -> String {
        let Decision { from, to, .. } = self.decision;
        format!("Penstock autoscale: {} of {} from {from} to {to}", self.operation(), self.resource_name())
    }

    pub fn mail_text(&self) -> String {
        let Decision { time, profile, reason, .. } = self.decision;
        let (details, name) = (self.details(), &self.setting.name);
        format!(
            "{details}.\n\nTime: {time:.0}\nSetting: {name}\nProfile: {profile}\nReason: {reason}\n\n\
             This comes from the Penstock emulator. No Azure resource has changed.\n"
        )
    }

    fn operation(&self) -> &'static str {
        if self.decision.to > self.decision.from { "Scale Out" } else { "Scale In" }
    }

    fn details(&self) -> String {
        let (name, Decision { from, to, .. }) = (self.resource_name(), self.decision);
        format!(
            "Autoscale successfully started scale operation for resource '{name}' \
             from capacity '{from}' to capacity '{to}'"
        )
    }

    fn resource_name(&self) -> &str {
        Some(self.after("providers", 3)).filter(|name| !name.is_empty()).unwrap_or(self.namespace)
    }

    /// The segment of the target's resource id that comes `distance` after `key`.
    fn after(&self, key: &str, distance: usize) -> &str {
        let segments = self.setting.target.iter().flat_map(|target| target.split('/'));
        segments.skip_while(|segment| !segment.eq_ignore_ascii_case(key)).nth(distance).unwrap_or_default()
    }
}
