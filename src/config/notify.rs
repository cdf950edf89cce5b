//! Whether and how autoscale's notifications leave the process.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::switch::Switch;
use super::{HostPort, Secret};

#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[command(next_help_heading = "Notifications")]
pub struct NotifySettings {
    /// Call the webhooks and mail the people that an autoscale setting names
    #[arg(long, env = "PENSTOCK_NOTIFY", switch())]
    pub notify: Option<bool>,

    /// The server that takes the mail
    #[arg(long, env = "PENSTOCK_SMTP", value_name = "HOST:PORT")]
    pub smtp: Option<HostPort>,

    /// How to reach it [default: tls on port 465, else starttls with --smtp-user, else none]
    #[arg(long, env = "PENSTOCK_SMTP_SECURITY", value_name = "MODE", ignore_case = true)]
    pub smtp_security: Option<SmtpSecurity>,

    /// The name to log in with
    #[arg(long, env = "PENSTOCK_SMTP_USER", value_name = "NAME")]
    pub smtp_user: Option<String>,

    /// Its password
    #[arg(long, env = "PENSTOCK_SMTP_PASSWORD", value_name = "PASSWORD", hide_env_values = true)]
    pub smtp_password: Option<Secret>,

    /// The sender of the mail [default: penstock@localhost]
    #[arg(long, env = "PENSTOCK_MAIL_FROM", value_name = "ADDRESS")]
    pub mail_from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SmtpSecurity {
    None,
    Starttls,
    Tls,
}

impl NotifySettings {
    /// A password crosses the network in the clear only if the user says so.
    pub(crate) fn smtp_security(&self) -> SmtpSecurity {
        self.smtp_security.unwrap_or(match (&self.smtp, &self.smtp_user) {
            (Some(HostPort { port: 465, .. }), _) => SmtpSecurity::Tls,
            (_, Some(_)) => SmtpSecurity::Starttls,
            (_, None) => SmtpSecurity::None,
        })
    }
}
