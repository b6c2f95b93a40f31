//! Mail, by SMTP.

use std::net::IpAddr;
use std::time::Duration;

use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, MIME_VERSION_1_0};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{SmtpTransport, Transport};

use super::Notification;
use crate::config::targets::{Mail, Security};
use crate::error::Result;
use crate::hash::random_id;

const TLS_PORT: u16 = 465;

impl Mail {
    pub(super) fn send(&self, message: &Notification, timeout: Duration) -> Result<(), String> {
        let subject = self.subject.as_ref().map_or_else(
            || message.title(),
            |text| text.replace(char::is_control, " "),
        );
        let head = lettre::Message::builder()
            .from(self.sender.clone())
            .subject(subject)
            .header(ContentType::TEXT_PLAIN);
        // The sender's domain, so that the machine's name stays out of it.
        let id = format!(
            "<{}@{}>",
            random_id().map_err(|error| error.to_string())?,
            self.sender.email.domain()
        );
        let mut head = head.message_id(Some(id)).header(MIME_VERSION_1_0);
        for recipient in &self.recipients {
            head = head.to(recipient.clone());
        }
        let mail = head
            .body(message.text())
            .map_err(|cause| cause.to_string())?;

        let server = self.transport(timeout)?;
        match server.send(&mail) {
            // One address that is refused must not keep the mail from the others.
            Err(refusal) if refusal.is_permanent() && self.recipients.len() > 1 => {
                let alone = |to: &Mailbox| {
                    let envelope =
                        Envelope::new(Some(self.sender.email.clone()), vec![to.email.clone()])
                            .ok()?;
                    Some(format!(
                        "for {} {}",
                        to.email,
                        cause(server.send_raw(&envelope, &mail.formatted()).err()?)
                    ))
                };
                let failures: Vec<String> = self.recipients.iter().filter_map(alone).collect();
                if failures.is_empty() {
                    Ok(())
                } else {
                    Err(failures.join(", "))
                }
            }
            sent => sent.map(drop).map_err(cause),
        }
    }

    fn transport(&self, timeout: Duration) -> Result<SmtpTransport, String> {
        let port = self.port.unwrap_or(match self.security {
            Some(Security::StartTls) => 587,
            Some(Security::None) => 25,
            _ => TLS_PORT,
        });
        let parameters = || TlsParameters::new(self.host.clone()).map_err(cause);
        let is_local =
            self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        // Unless the config says so, nothing leaves the machine in the clear.
        let tls = match self.security {
            Some(Security::Tls) => Tls::Wrapper(parameters()?),
            None if port == TLS_PORT => Tls::Wrapper(parameters()?),
            Some(Security::None) => Tls::None,
            None if is_local => Tls::None,
            Some(Security::StartTls) | None => Tls::Required(parameters()?),
        };
        let mut server = SmtpTransport::builder_dangerous(&self.host)
            .port(port)
            .tls(tls)
            .timeout(Some(timeout));
        if let Some((user, password)) = self.login.clone() {
            server = server.credentials(Credentials::new(user, password));
        }
        Ok(server.build())
    }
}

/// A server's own words may repeat what it was sent, so only its code is passed on.
fn cause(error: lettre::transport::smtp::Error) -> String {
    match error.status() {
        Some(code) => format!("it answered {code}"),
        None if error.is_response() => "its answer is not SMTP".to_owned(),
        None => error.to_string(),
    }
}
