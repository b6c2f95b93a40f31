//! Notices that a client has gone while its query runs, when the protocol does not read from the
//! socket.

use std::io;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::TcpStream;

/// A script may close its sending side and then read the answers, which works for queries as quick
/// as this.
const GRACE: Duration = Duration::from_millis(500);

/// A second handle of the socket, from which nothing is read.
pub struct HangUp(TcpStream);

impl HangUp {
    pub fn watch(socket: TcpStream) -> io::Result<(TcpStream, Self)> {
        let socket = socket.into_std()?;
        let second = TcpStream::from_std(socket.try_clone()?)?;
        Ok((TcpStream::from_std(socket)?, Self(second)))
    }

    /// Returns once the client has closed the connection, even behind messages that are not read
    /// yet.
    pub async fn happened(&self) {
        tokio::time::sleep(GRACE).await;
        while self
            .0
            .ready(Interest::READABLE)
            .await
            .is_ok_and(|ready| !ready.is_read_closed())
        {
            // It was only a message. This makes the next call wait for something new.
            _ = self.0.try_io(Interest::READABLE, || {
                Err::<(), _>(io::ErrorKind::WouldBlock.into())
            });
        }
    }
}
