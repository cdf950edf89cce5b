//! One plain-text mail through the user's SMTP server.

use mail_send::mail_builder::MessageBuilder;
use mail_send::{Error, SmtpClientBuilder};

use super::{Failure, connector, passing};
use crate::config::{NotifySettings, Secret, SmtpSecurity};

const SENDER: &str = "penstock@localhost";

pub async fn send(settings: &NotifySettings, to: &str, subject: &str, text: &str) -> Result<(), Failure> {
    let server = settings.smtp.as_ref().ok_or(Failure::Final("there is no mail server; give --smtp".to_owned()))?;
    let from = settings.mail_from.as_deref().unwrap_or(SENDER);
    // An address goes into SMTP's commands as it is.
    let is_plain = |letter: char| letter.is_ascii_graphic() && !"<>,;\"\\".contains(letter);
    if let Some(bad) = [from, to].iter().find(|address| !address.contains('@') || !address.chars().all(is_plain)) {
        return Err(Failure::Final(format!("{bad:?} is not a mail address")));
    }
    let subject = subject.replace(char::is_control, " ");
    let message = MessageBuilder::new().from(from).to(to).subject(subject).text_body(text);

    let security = settings.smtp_security();
    let connector = connector(security != SmtpSecurity::None).await?;
    let mut client = SmtpClientBuilder::new_with_tls_connector(server.host.as_str(), server.port, connector);
    let password = settings.smtp_password.as_ref().map_or("", Secret::expose);
    client.credentials = settings.smtp_user.as_deref().map(|user| (user, password).into());
    (client.addr, client.tls_implicit) = (server.to_string(), security == SmtpSecurity::Tls);
    // Once the server has the mail, a failed farewell is no reason to send it again.
    if security == SmtpSecurity::None {
        let mut session = client.connect_plain().await.map_err(failure)?;
        session.send(message).await.map_err(failure)?;
        let _ = session.quit().await;
    } else {
        let mut session = client.connect().await.map_err(failure)?;
        session.send(message).await.map_err(failure)?;
        let _ = session.quit().await;
    }
    Ok(())
}

fn failure(error: Error) -> Failure {
    match &error {
        Error::UnexpectedReply(reply) | Error::AuthenticationFailed(reply) if reply.code < 500 => passing(error),
        Error::Io(_) | Error::Timeout | Error::UnparseableReply => passing(error),
        _ => Failure::Final(error.to_string()),
    }
}
