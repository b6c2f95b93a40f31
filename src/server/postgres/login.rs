//! Who is let in: with a token, whoever proves to know it, under any name. SCRAM keeps it off the
//! wire.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::Sink;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{
    AuthSource, LoginInfo, Password, ServerParameterProvider, StartupHandler,
    finish_authentication, protocol_negotiation, save_startup_parameters_to_metadata,
};
use pgwire::api::{
    ClientInfo, PgWireConnectionState, PidSecretKeyGenerator, RandomPidSecretKeyGenerator,
};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};

use super::{App, ClientSession, Connection, MAX_CONNECTIONS, fatal};
use crate::serving::PG_SETTINGS;

pub type Login = SASLAuthStartupHandler<ServerParameters>;

pub struct ServerParameters;

#[derive(Clone, Debug)]
pub struct Secret(Password);

impl Secret {
    pub fn from_token(app: &App) -> Option<Self> {
        let salt = blake3::derive_key("the salt of SCRAM", &app.signing_key).to_vec();
        let salted = gen_salted_password(app.access.token.as_ref()?, &salt, SCRAM_ITERATIONS);
        Some(Self(Password::new(Some(salt), salted)))
    }
}

pub fn scram(secret: Secret) -> Login {
    Login::new(Arc::new(ServerParameters)).with_scram(ScramAuth::new(Arc::new(secret)))
}

#[async_trait]
impl AuthSource for Secret {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}

impl ServerParameterProvider for ServerParameters {
    fn server_parameters<C: ClientInfo>(&self, _: &C) -> Option<HashMap<String, String>> {
        Some(
            PG_SETTINGS
                .iter()
                .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
                .collect(),
        )
    }
}

#[async_trait]
impl StartupHandler for Connection {
    async fn on_startup<C>(
        &self,
        client: &mut C,
        message: PgWireFrontendMessage,
    ) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        if let PgWireFrontendMessage::Startup(startup) = &message {
            let permit = self.permits.clone().try_acquire_owned();
            let permit = permit.map_err(|_| {
                fatal(
                    "53300",
                    format!("there are {MAX_CONNECTIONS} connections already"),
                )
            })?;
            client.session_extensions().insert(permit);
            save_startup_parameters_to_metadata(client, startup);
            // Options that cannot be honoured are refused while the client still takes that for a
            // failed login.
            ClientSession::begin(client.metadata())?;
        }
        match (&self.login, message) {
            (Some(login), message) => {
                login
                    .on_startup(client, message)
                    .await
                    .map_err(|error| match error {
                        PgWireError::InvalidPassword(_) => {
                            fatal("28P01", "the password is not the server's `api.token`")
                        }
                        other => other,
                    })?
            }
            (None, PgWireFrontendMessage::Startup(startup)) => {
                protocol_negotiation(client, &startup).await?;
                let (process, key) = RandomPidSecretKeyGenerator::default().generate(client);
                client.set_pid_and_secret_key(process, key);
                finish_authentication(client, &ServerParameters).await?;
            }
            (None, _) => {}
        }
        if matches!(client.state(), PgWireConnectionState::ReadyForQuery) {
            let (process, key) = client.pid_and_secret_key();
            let (handle, registration) = self.manager.register(process, key);
            client.session_extensions().insert(handle);
            client.session_extensions().insert(registration);
            *self.session.lock() = Some(ClientSession::begin(client.metadata())?);
            self.slot.leave();
        }
        Ok(())
    }
}
